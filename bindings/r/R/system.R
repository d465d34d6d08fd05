#' Versions, threads, clocks and the log
#'
#' Results do not depend on the number of threads. A process made by `parallel::mclapply()` starts threads of its own,
#' so set one thread there if the processes already fill the CPUs.
#'
#' @eval help_for("system")
#' @examples
#' ggml_test()
#' ggml_get_n_threads()
#' @name system_functions
NULL

ggml_test <- function() {
  cat(sprintf("Tenon %s, with the interface of ggml %s\n", tenon_version(), ggml_version()))
  identical(as.vector(as_tensor(1:3) %*% 4:6), 32)
}

ggml_log_set_r <- function() invisible(settings$warn_in_r <- TRUE)

ggml_log_set_default <- function() invisible(settings$warn_in_r <- FALSE)

ggml_log_is_r_enabled <- function() settings$warn_in_r

#' The processor's features
#'
#' Kernels are chosen by these when the package is loaded; [tenon_devices()] shows which. A feature that no kernel uses
#' is not detected, and reads as `FALSE` or 0.
#'
#' @eval help_for("cpu_features")
#' @examples
#' names(Filter(isTRUE, ggml_cpu_features()))
#' @name cpu_features
NULL

ggml_cpu_features <- function() {
  prefix <- "^ggml_cpu_(has|get)_"
  queries <- mget(ls(topenv(), pattern = prefix), topenv())
  structure(lapply(queries, function(query) query()), names = sub(prefix, "", names(queries)))
}

#' Functions that only ggmlR needs
#'
#' Scripts written for ggmlR call these to set things up that Tenon has no need of. Unless said otherwise, they do
#' nothing.
#'
#' @eval help_for("compatibility")
#' @name compatibility
NULL

ggml_is_available <- function() TRUE
ggml_vulkan_available <- function() !is.null(ggml_backend_reg_by_name("Vulkan"))
ggml_set_omp_threads <- function(n) ggml_set_n_threads(n)
iq2xs_init_impl <- iq2xs_free_impl <- function(type) invisible()
iq3xs_init_impl <- iq3xs_free_impl <- function(grid_size) invisible()
ggml_set_abort_callback_r <- ggml_set_abort_callback_default <- function() invisible()
ggml_abort_is_r_enabled <- function() TRUE

ggml_backend_load <- function(path) {
  warn(sprintf("cannot load %s: Tenon's back ends are built in, and it takes no plug-ins", check_string(path)))
  NULL
}
