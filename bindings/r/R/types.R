type_ids <- c(
  f32 = 0L, f16 = 1L, bf16 = 30L, f64 = 28L, f8_e4m3 = 43L, i8 = 24L, i16 = 25L, i32 = 26L, i64 = 27L,
  q1_0 = 41L, q2_0 = 42L, q4_0 = 2L, q4_1 = 3L, q5_0 = 6L, q5_1 = 7L, q8_0 = 8L, q8_1 = 9L,
  q2_K = 10L, q3_K = 11L, q4_K = 12L, q5_K = 13L, q6_K = 14L, q8_K = 15L,
  iq1_s = 19L, iq1_m = 29L, iq2_xxs = 16L, iq2_xs = 17L, iq2_s = 22L, iq3_xxs = 18L, iq3_s = 21L,
  iq4_nl = 20L, iq4_xs = 23L, tq1_0 = 34L, tq2_0 = 35L, mxfp4 = 39L, nvfp4 = 40L
)

#' Constants
#'
#' Integers that name element types and the modes of ops. Wherever a type is wanted, its name will do too, such as
#' `"q4_0"`.
#'
#' @eval help_for_constants()
#' @name constants
NULL

constants <- c(
  structure(type_ids, names = paste0("GGML_TYPE_", toupper(names(type_ids)))),
  GGML_GLU_OP_REGLU = 0L, GGML_GLU_OP_GEGLU = 1L, GGML_GLU_OP_SWIGLU = 2L, GGML_GLU_OP_SWIGLU_OAI = 3L,
  GGML_GLU_OP_GEGLU_ERF = 4L, GGML_GLU_OP_GEGLU_QUICK = 5L,
  GGML_OP_POOL_MAX = 0L, GGML_OP_POOL_AVG = 1L,
  GGML_ROPE_TYPE_NORM = 0L, GGML_ROPE_TYPE_NEOX = 2L, GGML_ROPE_TYPE_MROPE = 8L, GGML_ROPE_TYPE_VISION = 24L,
  GGML_ROPE_TYPE_IMROPE = 40L,
  GGML_SCALE_MODE_NEAREST = 0L, GGML_SCALE_MODE_BILINEAR = 1L, GGML_SCALE_MODE_BICUBIC = 2L,
  GGML_SORT_ORDER_ASC = 0L, GGML_SORT_ORDER_DESC = 1L
)
list2env(as.list(constants), environment())

#' Element types
#'
#' @eval help_for("types")
#' @seealso [constants] for the list of types.
#' @examples
#' 8 * ggml_type_sizef(GGML_TYPE_Q4_K) # bits for each weight
#' @name types
NULL

ggml_quant_block_info <- function(type) {
  list(
    type_name = ggml_type_name(type), type_size = as.integer(ggml_type_size(type)),
    block_size = as.integer(ggml_blck_size(type)), is_quantized = ggml_is_quantized(type)
  )
}

#' Quantisation
#'
#' A quantised type packs each row in blocks of [ggml_blck_size()] elements. Each such type also has its own
#' functions: `quantize_TYPE()` for several rows, `quantize_row_TYPE_ref()` for one, and `dequantize_row_TYPE()`.
#'
#' @eval help_for("quantization", src = "The numbers, row after row.", also = names(codec_functions))
#' @examples
#' x <- rnorm(256)
#' bytes <- ggml_quantize_chunk(GGML_TYPE_Q4_K, x, 1, 256)
#' length(bytes)
#' sd(ggml_dequantize(GGML_TYPE_Q4_K, bytes, 256) - x)
#' @name quantization
NULL

ggml_quantize_chunk <- function(type, src, nrows, n_per_row, imatrix = NULL) {
  encode_rows(type, src, nrows, n_per_row, imatrix)
}

ggml_dequantize <- function(type, raw_data, n_elements) decode_values(type, raw_data, n_elements)

codec_functions_for <- function(type) {
  force(type)
  functions <- list(
    function(src_data, n_rows, n_per_row, imatrix = NULL) encode_rows(type, src_data, n_rows, n_per_row, imatrix),
    function(src_data, n_elements) encode_rows(type, src_data, 1, n_elements),
    function(raw_data, n_elements) decode_values(type, raw_data, n_elements)
  )
  structure(functions, names = sprintf(c("quantize_%s", "quantize_row_%s_ref", "dequantize_row_%s"), type))
}

codec_functions <- unlist(lapply(grep("q|fp4", names(type_ids), value = TRUE), codec_functions_for))
list2env(codec_functions, environment())
