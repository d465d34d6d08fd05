#' Making tensors
#'
#' A tensor has up to four axes, and lies in memory as an R array of those dimensions does. It gets its memory from its
#' context or, if that is `no_alloc`, later from a [buffer][buffers], an [allocator][allocators] or a
#' [scheduler][schedulers]. [as_tensor()] makes one from an R array in a single step.
#'
#' @eval help_for("tensors", n_dims = "The number of axes.")
#' @examples
#' ctx <- ggml_init()
#' ggml_set_name(ggml_new_tensor_2d(ctx, GGML_TYPE_F16, 2, 3), "weights")
#' ggml_get_tensor(ctx, "weights")
#' @name tensors
NULL

four_lengths <- function(shape) {
  if (!is.numeric(shape) || !length(shape) %in% 1:4) fail("a shape must be one to four numbers")
  c(shape, 1, 1, 1)[1:4]
}

ggml_new_tensor <- function(ctx, type = GGML_TYPE_F32, n_dims, ne) {
  ne <- four_lengths(ne)[seq_len(check_number(n_dims, 1, length(ne)))]
  ne <- four_lengths(ne)
  ggml_new_tensor_4d(ctx, type, ne[1], ne[2], ne[3], ne[4])
}

#' Shapes and layouts of tensors
#'
#' @eval help_for("tensor_properties")
#' @examples
#' x <- as_tensor(matrix(1:6, 2))
#' ggml_tensor_nb(x)
#' ggml_is_contiguous(ggml_transpose(ggml_init(), x))
#' @name tensor_properties
NULL

ggml_are_same_layout <- function(a, b) {
  ggml_are_same_shape(a, b) && ggml_are_same_stride(a, b) && ggml_tensor_type(a) == ggml_tensor_type(b)
}

#' Reading and writing tensors
#'
#' Elements come and go in the order of an R array, and are converted from and to the tensor's type, even a quantised
#' one. `NA` is an error, as is a value that an integer or quantised type cannot hold.
#'
#' @eval help_for("tensor_data", i0 = "Coordinates, from 0.", src = "The tensor to read.")
#' @examples
#' x <- ggml_new_tensor_1d(ggml_init(), GGML_TYPE_F16, 3)
#' ggml_set_f32(x, c(1, pi, -Inf))
#' ggml_get_f32(x)
#' @name tensor_data
NULL

ggml_set_i32 <- function(tensor, data) ggml_set_f32(tensor, if (is.double(data)) trunc(data) else data)

ggml_get_i32 <- function(tensor) as.integer(ggml_get_f32(tensor))

ggml_tensor_set_f32_scalar <- function(tensor, value) {
  ggml_set_f32(tensor, rep(check_number(value), ggml_nelements(tensor)))
}

ggml_tensor_copy <- function(dst, src) {
  size <- ggml_nbytes(src)
  if (ggml_nbytes(dst) != size) fail("`src` has %s bytes, and `dst` has %s", grouped(size), grouped(ggml_nbytes(dst)))
  write_bytes(dst, read_bytes(src, 0, size), 0)
}

as_bytes <- function(data, tensor) {
  if (is.raw(data)) data else encode_rows(ggml_tensor_type(tensor), data, 1, length(data))
}

# Integers for the types whose values R's integers can hold.
in_r_type <- function(values, type) {
  if (type %in% c(GGML_TYPE_I8, GGML_TYPE_I16, GGML_TYPE_I32)) as.integer(values) else values
}

ggml_backend_tensor_set_data <- function(tensor, data, offset = 0) write_bytes(tensor, as_bytes(data, tensor), offset)

ggml_backend_tensor_get_data <- function(tensor, offset = 0, n_elements = NULL) {
  type <- ggml_tensor_type(tensor)
  if (is.null(n_elements)) n_elements <- ggml_nelements(tensor) - check_number(offset) / ggml_type_sizef(type)
  bytes <- read_bytes(tensor, offset, check_number(n_elements, 0) * ggml_type_sizef(type))
  in_r_type(decode_values(type, bytes, n_elements), type)
}

ggml_backend_tensor_get_f32_first <- function(tensor) ggml_get_f32_nd(tensor, 0)

ggml_backend_tensor_get_and_sync <- function(backend, tensor, offset = 0, size) {
  if (!is.null(backend)) ggml_backend_synchronize(backend)
  read_bytes(tensor, offset, size)
}

ggml_backend_tensor_set_async <- function(backend, tensor, data, offset = 0, size = NULL) {
  ggml_backend_synchronize(backend)
  bytes <- as_bytes(data, tensor)
  write_bytes(tensor, if (is.null(size)) bytes else utils::head(bytes, check_number(size, 0)), offset)
}

ggml_backend_tensor_get_async <- function(backend, tensor, offset = 0, size) {
  ggml_backend_synchronize(backend)
  ggml_backend_tensor_get_data(tensor, offset, check_number(size, 0) / ggml_type_sizef(ggml_tensor_type(tensor)))
}

combine_values <- function(op, a, b) {
  if (ggml_nelements(a) != ggml_nelements(b)) fail("`a` and `b` must have the same number of elements")
  ggml_get_f32(elementwise(op, ggml_get_f32(a), ggml_get_f32(b)))
}

ggml_cpu_add <- function(a, b) combine_values(ggml_add, a, b)

ggml_cpu_mul <- function(a, b) combine_values(ggml_mul, a, b)
