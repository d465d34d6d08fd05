#' Contexts and their memory
#'
#' A context is a pool of fixed size that holds tensors and graphs. It lasts for as long as any of them is in use,
#' unless it is freed or reset, after which using them is an error.
#'
#' @eval help_for("contexts", `...` = "Shapes, each a vector of up to four lengths.")
#' @examples
#' ctx <- ggml_init(ggml_estimate_memory(GGML_TYPE_Q4_0, 4096, 1024))
#' weights <- ggml_new_tensor_2d(ctx, GGML_TYPE_Q4_0, 4096, 1024)
#' ggml_print_mem_status(ctx)
#' try(ggml_new_tensor_1d(ctx, GGML_TYPE_F32, 1000))
#' @name contexts
NULL

megabyte <- 1024^2

ggml_estimate_memory <- function(type = GGML_TYPE_F32, ne0, ne1 = 1, ne2 = 1, ne3 = 1) {
  blocks <- ceiling(check_number(ne0, 0) / ggml_blck_size(type))
  data <- blocks * ggml_type_size(type) * check_number(ne1, 0) * check_number(ne2, 0) * check_number(ne3, 0)
  alignment <- 16
  ggml_tensor_overhead() + ceiling(data / alignment) * alignment
}

ggml_init_auto <- function(..., extra_mb = 10, type = GGML_TYPE_F32, no_alloc = FALSE) {
  bytes <- check_number(extra_mb, 0) * megabyte
  for (shape in list(...)) {
    ne <- four_lengths(shape)
    bytes <- bytes + ggml_estimate_memory(type, ne[1], ne[2], ne[3], ne[4])
  }
  ggml_init(bytes, no_alloc)
}

ggml_with_temp_ctx <- function(mem_size, expr) {
  ctx <- ggml_init(mem_size)
  on.exit(ggml_free(ctx))
  eval(substitute(expr), list(ctx = ctx), parent.frame())
}

ggml_print_mem_status <- function(ctx) {
  bytes <- c(total = ggml_get_mem_size(ctx), used = ggml_used_mem(ctx))
  bytes["free"] <- bytes["total"] - bytes["used"]
  percent <- 100 * bytes / bytes["total"]
  cat(sprintf("%-6s %9.2f MB (%.1f%%)\n", c("Total:", "Used:", "Free:"), bytes / megabyte, percent), sep = "")
  invisible(as.list(bytes))
}

ggml_tensor_num <- function(ctx) {
  count <- 0
  tensor <- ggml_get_first_tensor(ctx)
  while (!is.null(tensor)) {
    count <- count + 1
    tensor <- ggml_get_next_tensor(ctx, tensor)
  }
  count
}
