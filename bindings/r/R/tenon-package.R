#' Tensors, GGUF files and language models
#'
#' Start with `vignette("tenon")`, [as_tensor()] or [tenon_generate()]. The `ggml_` functions follow the C library
#' ggml: they count from 0, and what they call a row is a run along the first axis, which in R is a column.
#'
#' @section Handles:
#' Contexts, tensors, graphs and the like are handles to memory outside R. Copying a handle does not copy the thing.
#' Each keeps alive what it needs, and is freed when R collects it, so the `_free` functions only return memory sooner.
#' A handle cannot be saved, or returned from another process; pass on [as.array()] of a tensor instead.
#'
#' @section Errors:
#' Failures are conditions of class `tenon_error`, after which everything can still be used. Among them are a handle
#' that has been freed or is of the wrong kind, a full context, shapes that do not fit, and `NA`. `NaN` and infinities
#' are ordinary values in a tensor of floats.
#'
#' @useDynLib tenon, .registration = TRUE
#' @exportPattern ^(ggml|GGML|gguf|tenon|(de)?quantize|iq[23]xs)_
#' @importFrom methods setMethod setOldClass show
#' @keywords internal
"_PACKAGE"

#' @export
print.tenon_handle <- function(x, ...) {
  cat(format(x), "\n", sep = "")
  invisible(x)
}

#' @export
format.tenon_handle <- function(x, ...) {
  detail <- tryCatch(detail_of(x), tenon_error = function(error) "no longer usable")
  paste0("<", paste(c(class(x)[1], detail), collapse = " "), ">")
}

detail_of <- function(x) {
  switch(class(x)[1],
    ggml_tensor = c(
      sprintf("'%s'", ggml_get_name(x)),
      sprintf("%s[%s]", ggml_type_name(ggml_tensor_type(x)), toString(whole_text(dim(x))))
    ),
    ggml_context = sprintf("using %s of %s bytes", grouped(ggml_used_mem(x)), grouped(ggml_get_mem_size(x))),
    ggml_cgraph = sprintf("of %d nodes", ggml_graph_n_nodes(x)),
    ggml_backend = ggml_backend_name(x),
    ggml_backend_dev = ggml_backend_dev_name(x),
    ggml_backend_reg = ggml_backend_reg_name(x),
    ggml_backend_buffer = sprintf("of %s bytes", grouped(ggml_backend_buffer_get_size(x))),
    tenon_model = do.call(sprintf, c("%s: %d layers, %d tokens, context %d, on %s", describe_model(x)))
  )
}

whole_text <- function(number) sprintf("%.0f", number)

grouped <- function(number) prettyNum(whole_text(number), big.mark = ",")
