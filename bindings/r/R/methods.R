#' Tensors as R arrays
#'
#' `as_tensor()` copies an array into a tensor, with a context of its own, and `as.array()` copies it back. `dim()`,
#' `[`, `t()`, arithmetic, the `Math` and `Summary` functions and `%*%` then mean what they mean for the array.
#'
#' Unlike the `ggml_` ops, these compute at once. Arithmetic is done in F32, and gives a new F32 tensor. Comparisons,
#' subsets and summaries give ordinary R values. Assigning to a subset makes a new tensor, as it would a new array;
#' [ggml_set_f32()] writes to the one that graphs read.
#'
#' A tensor does not record trailing dimensions of 1, so a matrix of one column comes back as a vector.
#'
#' @param x A numeric vector, matrix or array of up to four dimensions, or a tensor.
#' @param type A `GGML_TYPE_` constant, or a type's name. The first dimension must be whole blocks of it.
#' @return `as_tensor()` returns a tensor.
#' @examples
#' a <- as_tensor(matrix(1:6, nrow = 2))
#' dim(a)
#' a %*% t(a) / 2
#' as.array(exp(-a))
#' @aliases %*%,ggml_tensor,ggml_tensor-method %*%,ggml_tensor,ANY-method %*%,ANY,ggml_tensor-method
#'   show,ggml_tensor-method ggml_tensor-class tenon_handle-class
#' @rawNamespace exportMethods("%*%", show)
#' @export
as_tensor <- function(x, type = GGML_TYPE_F32) {
  if (is_tensor(x)) x <- as.array(x)
  tensor <- lone_tensor(shape_of(x), type)
  ggml_set_f32(tensor, x)
  tensor
}

is_tensor <- function(x) inherits(x, "ggml_tensor")

shape_of <- function(x) if (is.null(dim(x))) length(x) else dim(x)

lone_tensor <- function(shape, type = GGML_TYPE_F32) {
  ne <- four_lengths(shape)
  ggml_new_tensor(ggml_init_auto(ne, extra_mb = 0, type = type), type, 4, ne)
}

check_computed <- function(x) {
  if (!may_have_values(x)) fail("the tensor has not been computed: see ggml_build_forward_expand()")
  x
}

# Computes `build(ctx, ...)` of the operands, as dense F32 vectors, into a new tensor of the given shape.
compute_now <- function(shape, build, ...) {
  result <- lone_tensor(shape)
  ctx <- ggml_init(64 * 1024, no_alloc = TRUE)
  galloc <- ggml_gallocr_new()
  on.exit({
    ggml_free(ctx)
    ggml_gallocr_free(galloc)
  })
  flatten <- function(x) {
    if (!is_tensor(x) || ggml_tensor_type(x) != GGML_TYPE_F32) x <- as_tensor(x)
    values <- ggml_view_tensor(ctx, check_computed(x))
    ggml_reshape_1d(ctx, if (ggml_is_contiguous(x)) values else ggml_cont(ctx, values), length(x))
  }
  operands <- lapply(list(...), flatten)
  if (any(lengths_of(operands) == 0)) return(result)
  graph <- ggml_build_forward_expand(ctx, ggml_cpy(ctx, do.call(build, c(ctx, operands)), result))
  ggml_gallocr_alloc_graph(galloc, graph)
  ggml_graph_compute(ctx, graph)
  # The graph has named it as one of its leaves.
  ggml_set_name(result, "")
  result
}

lengths_of <- function(tensors) vapply(tensors, ggml_nelements, numeric(1))

elementwise <- function(op, x, y) {
  shapes <- list(shape_of(x), shape_of(y))
  sizes <- vapply(shapes, prod, numeric(1))
  arrays <- lengths(shapes) > 1
  shape <- shapes[[if (any(arrays)) which.max(arrays) else which.max(sizes)]]
  fits <- if (all(arrays)) {
    all(four_lengths(shapes[[1]]) == four_lengths(shapes[[2]]))
  } else {
    max(sizes) == prod(shape) && (sizes[1] == sizes[2] || isTRUE(max(sizes) %% min(sizes) == 0))
  }
  if (!fits) refuse_shapes(shapes)
  recycled <- function(ctx, a, b) op(ctx, if (sizes[1] < sizes[2]) ggml_repeat(ctx, a, b) else a, b)
  compute_now(shape, recycled, x, y)
}

refuse_shapes <- function(shapes) {
  text <- vapply(shapes, function(shape) paste(whole_text(shape), collapse = " x "), "")
  fail("non-conformable arguments: %s and %s", text[1], text[2])
}

matrix_product <- function(x, y) {
  shapes <- list(shape_of(x), shape_of(y))
  left <- shapes[[1]]
  right <- shapes[[2]]
  # As in R, a vector is a row or a column, whichever fits.
  if (length(left) == 1) left <- if (left == right[1]) c(1, left) else c(left, 1)
  if (length(right) == 1) right <- if (right == left[2]) c(right, 1) else c(1, right)
  if (length(left) != 2 || length(right) != 2 || left[2] != right[1]) refuse_shapes(shapes)
  multiply <- function(ctx, a, b) {
    rows <- ggml_cont(ctx, ggml_transpose(ctx, ggml_reshape_2d(ctx, a, left[1], left[2])))
    ggml_mul_mat(ctx, rows, ggml_reshape_2d(ctx, b, right[1], right[2]))
  }
  compute_now(c(left[1], right[2]), multiply, x, y)
}

setOldClass(c("ggml_tensor", "tenon_handle"))
setMethod("show", "ggml_tensor", function(object) print.ggml_tensor(object))

setMethod("%*%", c("ggml_tensor", "ggml_tensor"), matrix_product)
setMethod("%*%", c("ggml_tensor", "ANY"), matrix_product)
setMethod("%*%", c("ANY", "ggml_tensor"), matrix_product)

r_dimensions <- function(ne) {
  shape <- ne[seq_len(max(1, which(ne != 1)))]
  if (all(shape <= .Machine$integer.max)) as.integer(shape) else shape
}

#' @export
dim.ggml_tensor <- function(x) r_dimensions(ggml_tensor_shape(x))

#' @export
length.ggml_tensor <- function(x) ggml_nelements(x)

#' @export
as.array.ggml_tensor <- function(x, ...) {
  values <- in_r_type(ggml_get_f32(check_computed(x)), ggml_tensor_type(x))
  dim(values) <- dim(x)
  values
}

#' @export
as.matrix.ggml_tensor <- function(x, ...) as.matrix(as.array(x))

#' @export
as.vector.ggml_tensor <- function(x, mode = "any") as.vector(as.array(x), mode)

#' @export
as.double.ggml_tensor <- function(x, ...) as.double(as.array(x))

#' @export
as.integer.ggml_tensor <- function(x, ...) as.integer(as.array(x))

#' @export
`[.ggml_tensor` <- function(x, ...) as.array(x)[...]

#' @export
`[<-.ggml_tensor` <- function(x, ..., value) {
  values <- as.array(x)
  values[...] <- values_of(value)
  as_tensor(values, ggml_tensor_type(x))
}

#' @export
t.ggml_tensor <- function(x) {
  if (length(dim(x)) > 2) fail("only a vector or a matrix can be transposed")
  ne <- ggml_tensor_shape(x)
  compute_now(ne[2:1], function(ctx, a) ggml_transpose(ctx, ggml_reshape_2d(ctx, a, ne[1], ne[2])), x)
}

values_of <- function(x) if (!is_tensor(x)) x else if (length(dim(x)) == 1) as.vector(x) else as.array(x)

# For what the library has no op: computes in R, and makes a tensor of a numeric result.
through_r <- function(name, ...) {
  result <- do.call(name, lapply(list(...), values_of))
  if (is.logical(result)) result else as_tensor(result)
}

utils::globalVariables(".Generic")

#' @export
Ops.ggml_tensor <- function(e1, e2) {
  if (missing(e2)) return(if (.Generic == "-") compute_now(dim(e1), ggml_neg, e1) else through_r(.Generic, e1))
  op <- switch(.Generic, `+` = ggml_add, `-` = ggml_sub, `*` = ggml_mul, `/` = ggml_div)
  if (is.null(op)) through_r(.Generic, e1, e2) else elementwise(op, e1, e2)
}

#' @export
Math.ggml_tensor <- function(x, ...) {
  op <- switch(.Generic,
    abs = ggml_abs, sqrt = ggml_sqrt, exp = ggml_exp, expm1 = ggml_expm1, log = ggml_log, sin = ggml_sin,
    cos = ggml_cos, tanh = ggml_tanh, floor = ggml_floor, ceiling = ggml_ceil, trunc = ggml_trunc
  )
  if (is.null(op) || ...length() > 0) through_r(.Generic, x, ...) else compute_now(dim(x), op, x)
}

#' @export
Summary.ggml_tensor <- function(..., na.rm = FALSE) { # nolint: object_name_linter.
  do.call(.Generic, c(lapply(list(...), values_of), na.rm = na.rm))
}

#' @export
mean.ggml_tensor <- function(x, ...) mean(as.array(x), ...)

#' @export
str.ggml_tensor <- function(object, ...) cat(" ", format(object), "\n", sep = "")

#' @export
print.ggml_tensor <- function(x, ...) {
  cat(format(x), "\n", sep = "")
  tryCatch(print_corner(x, ...), tenon_error = function(error) cat("(", conditionMessage(error), ")\n", sep = ""))
  invisible(x)
}

# Reads no more than it prints, since a tensor may have billions of elements.
print_corner <- function(x, ...) {
  if (length(check_computed(x)) <= 200) return(print(values_of(x), ...))
  type <- ggml_tensor_type(x)
  shown <- pmin(ggml_tensor_shape(x)[1:2], c(10, 6))
  step <- ggml_tensor_nb(x)
  ctx <- ggml_init(4 * ggml_tensor_overhead())
  block <- ggml_blck_size(type)
  # A view's first axis has no stride of its own, so the blocks go along its second.
  corner <- ggml_view_3d(ctx, x, block, ceiling(shown[1] / block), shown[2], step[1], step[2])
  values <- matrix(in_r_type(ggml_get_f32(corner), type), ncol = shown[2])
  print(values[seq_len(shown[1]), , drop = length(dim(x)) == 1], ...)
  cat("... and ", grouped(length(x) - prod(shown)), " more\n", sep = "")
}
