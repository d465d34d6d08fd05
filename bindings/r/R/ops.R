# An op computes nothing when called. It returns a tensor that a graph computes later.

#' Ops: arithmetic
#'
#' Element by element. The result is like `a`, and `b` is repeated along each axis to fit.
#'
#' @eval help_for_ops("ops_arithmetic")
#' @examples
#' ctx <- ggml_init()
#' result <- ggml_add(ctx, as_tensor(matrix(1:6, 2)), as_tensor(c(10, 20)))
#' ggml_graph_compute(ctx, ggml_build_forward_expand(ctx, result))
#' result
#' @name ops_arithmetic
NULL

#' Ops: functions of one element
#'
#' @eval help_for_ops("ops_functions")
#' @name ops_functions
NULL

#' Ops: gated linear units
#'
#' A function of the first half of each row, times the second half. The `_split` forms take the halves as two tensors.
#'
#' @eval help_for_ops("ops_gated", op = "A `GGML_GLU_OP_` constant.")
#' @name ops_gated
NULL

#' Ops: sums and sorting
#'
#' A row is a run along axis 0, which in R is a column. Positions are I32, and count from 0.
#'
#' @eval help_for_ops("ops_reductions", k = "How many to keep.")
#' @name ops_reductions
NULL

#' Ops: normalisation
#'
#' A row is a run along axis 0, which in R is a column.
#'
#' @eval help_for_ops("ops_norms")
#' @name ops_norms
NULL

#' Ops: matrix products and attention
#'
#' @eval help_for_ops("ops_products")
#' @examples
#' ctx <- ggml_init()
#' weights <- as_tensor(matrix(rnorm(64 * 3), 64), GGML_TYPE_Q8_0)
#' result <- ggml_mul_mat(ctx, weights, as_tensor(matrix(1, 64, 2)))
#' ggml_graph_compute(ctx, ggml_build_forward_expand(ctx, result))
#' result
#' @name ops_products
NULL

#' Ops: views
#'
#' These share the memory of their source, and need no computing.
#'
#' @eval help_for_ops("ops_views")
#' @name ops_views
NULL

#' Ops: copying and rearranging
#'
#' A row is a run along axis 0, which in R is a column. Positions count from 0, and one that is out of range is an
#' error when the graph is computed.
#'
#' @eval help_for_ops("ops_copies")
#' @name ops_copies
NULL

#' Ops: positions
#'
#' @eval help_for_ops("ops_positions", mode = "A `GGML_ROPE_TYPE_` constant.", dim = "The length of an embedding.")
#' @name ops_positions
NULL

#' Ops: convolution, pooling and resampling
#'
#' In a convolution `a` is the kernel, and `b` the data: its axes are width, perhaps height, channels and batch.
#'
#' @eval help_for_ops("ops_images", op = "A `GGML_OP_POOL_` constant.", mode = "A `GGML_SCALE_MODE_` constant.")
#' @name ops_images
NULL

#' Ops' names and parameters
#'
#' @eval help_for("op_properties", op = "ggml's number for an op.", params = "A raw vector of at most 64 bytes.")
#' @examples
#' scaled <- ggml_scale(ggml_init(), as_tensor(1:3), 0.5)
#' ggml_op_desc(scaled)
#' ggml_get_op_params_f32(scaled, 0)
#' @name op_properties
NULL

ggml_op_can_inplace <- function(op) {
  ggml_op_name(op) %in% c(
    "ADD", "ADD1", "ADD_ID", "DIAG_MASK_INF", "DIAG_MASK_ZERO", "DIV", "FILL", "LOG", "MUL", "RMS_NORM", "ROPE",
    "ROPE_BACK", "SCALE", "SOFT_MAX", "SQR", "SQRT", "SUB", "UNARY"
  )
}

slot_bytes <- function(index) 4 * trunc(check_number(index, 0, 15)) + 1:4

read_slot <- function(tensor, index, type) decode_values(type, ggml_get_op_params(tensor)[slot_bytes(index)], 1)

write_slot <- function(tensor, index, value, type) {
  ggml_set_op_params(tensor, replace(ggml_get_op_params(tensor), slot_bytes(index), encode_rows(type, value, 1, 1)))
}

ggml_get_op_params_i32 <- function(tensor, index) as.integer(read_slot(tensor, index, GGML_TYPE_I32))

ggml_get_op_params_f32 <- function(tensor, index) read_slot(tensor, index, GGML_TYPE_F32)

ggml_set_op_params_i32 <- function(tensor, index, value) write_slot(tensor, index, value, GGML_TYPE_I32)

ggml_set_op_params_f32 <- function(tensor, index, value) write_slot(tensor, index, value, GGML_TYPE_F32)
