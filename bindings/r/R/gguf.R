#' GGUF files
#'
#' `gguf_load()` opens a file and reads its header. Tensors are read only when asked for, so the file may be far larger
#' than memory.
#'
#' @param path The file's name.
#' @param meta_only Whether to refuse to read tensors' data.
#' @param x What `gguf_load()` returned.
#' @param name A tensor's name.
#' @return
#' - `gguf_load()`: a `gguf` object, which is a list with `path`, `version`, `n_tensors` and `n_kv`.
#' - `gguf_metadata()`: a named list of vectors. Whole numbers are integers if they fit.
#' - `gguf_metadata_table()`: a data frame of each `key`, its `type`, its `length` and the start of its `value`.
#' - `gguf_tensor_table()`: a data frame of each tensor's `name`, `type`, lengths `ne0` to `ne3`, `size_bytes` and
#'   `offset` in the file.
#' - `gguf_tensor_names()`: a character vector.
#' - `gguf_tensor_info()`: a list of `name`, `shape`, `type` and `size_bytes`.
#' - `gguf_tensor()`: a tensor of the stored type.
#' - `gguf_tensor_data()`: its values, as an array.
#' - `gguf_free()` closes the file, and returns nothing.
#' @examples
#' path <- tempfile(fileext = ".gguf")
#' gguf_write(path, list(w = as_tensor(matrix(rnorm(64), 32), "q8_0")), list(general.name = "example"))
#' file <- gguf_load(path)
#' gguf_metadata_table(file)
#' gguf_tensor_table(file)
#' gguf_tensor(file, "w")
#' unlink(path)
gguf_load <- function(path, meta_only = FALSE) {
  handle <- open_gguf(path.expand(check_string(path)))
  header <- read_gguf_header(handle)
  structure(class = "gguf", list(
    ptr = handle, path = normalizePath(path), version = header$version, n_tensors = length(header$name),
    n_kv = length(header$key_types), meta_only = check_flag(meta_only)
  ))
}

handle_of <- function(x) {
  if (!inherits(x, "gguf")) fail("Expected a gguf object, such as gguf_load() returns")
  x$ptr
}

#' @export
print.gguf <- function(x, ...) {
  cat(sprintf("GGUF file %s: version %d, %d keys, %d tensors\n", basename(x$path), x$version, x$n_kv, x$n_tensors))
  if (x$meta_only) cat("Opened with meta_only = TRUE\n")
  invisible(x)
}

#' @rdname gguf_load
gguf_metadata <- function(x) read_gguf_metadata(handle_of(x))

#' @rdname gguf_load
gguf_metadata_table <- function(x) {
  values <- gguf_metadata(x)
  preview <- function(value) {
    first <- utils::head(value, 20)
    toString(if (is.double(first)) vapply(first, format, "") else encodeString(as.character(first)), width = 40)
  }
  data.frame(
    key = names(values), type = read_gguf_header(x$ptr)$key_types, length = lengths(values),
    value = vapply(values, preview, ""), row.names = NULL
  )
}

#' @rdname gguf_load
gguf_tensor_table <- function(x) {
  header <- read_gguf_header(handle_of(x))
  shapes <- matrix(header$shape, ncol = 4, byrow = TRUE, dimnames = list(NULL, paste0("ne", 0:3)))
  data.frame(header[c("name", "type")], shapes, header[c("size_bytes", "offset")])
}

#' @rdname gguf_load
gguf_tensor_names <- function(x) gguf_tensor_table(x)$name

#' @rdname gguf_load
gguf_tensor_info <- function(x, name) {
  tensors <- gguf_tensor_table(x)
  row <- tensors[tensors$name == check_string(name), ]
  if (nrow(row) == 0) fail("the file has no tensor '%s'", name)
  shape <- r_dimensions(as.numeric(row[paste0("ne", 0:3)]))
  list(name = name, shape = shape, type = row$type, size_bytes = row$size_bytes)
}

#' @rdname gguf_load
gguf_tensor <- function(x, name) {
  handle <- handle_of(x)
  if (x$meta_only) fail("opened with meta_only=TRUE, tensor data not available: use gguf_load(path, meta_only=FALSE)")
  read_gguf_tensor(handle, name)
}

#' @rdname gguf_load
gguf_tensor_data <- function(x, name) as.array(gguf_tensor(x, name))

#' @rdname gguf_load
gguf_free <- function(x) close_gguf(handle_of(x))

#' Write a GGUF file
#'
#' The file appears whole or not at all.
#'
#' @param path The file's name.
#' @param tensors A named list of contiguous tensors, or of arrays to be stored as F32.
#' @param metadata A named list of vectors. Those of length 1 are stored as single values. Doubles become `f32`, and
#'   integers `i32`, except that a single integer that is not negative becomes `u32`.
#' @return `path`, invisibly.
#' @seealso [gguf_load()], which has an example.
gguf_write <- function(path, tensors = list(), metadata = list()) {
  tensor_names <- names_of(tensors)
  tensors <- lapply(tensors, function(x) if (is_tensor(x)) check_computed(x) else as_tensor(x))
  write_gguf(path.expand(check_string(path)), names_of(metadata), metadata, tensor_names, tensors)
  invisible(path)
}

names_of <- function(items) {
  labels <- as.character(names(items))
  if (!is.list(items) || length(labels) != length(items) || !all(nzchar(labels)) || anyDuplicated(labels) > 0) {
    fail("`%s` must be a list with a different name for each element", deparse(substitute(items)))
  }
  labels
}
