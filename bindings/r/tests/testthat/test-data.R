test_that("values survive every unquantised type", {
  for (type in c("f32", "f16", "bf16", "f64", "i8", "i16", "i32", "i64")) {
    expect_equal(ggml_get_f32(as_tensor(c(-128, 0, 5, 127), type)), c(-128, 0, 5, 127))
  }
  expect_identical(ggml_get_i32(as_tensor(.Machine$integer.max, "i32")), .Machine$integer.max)
  expect_identical(ggml_get_f32(as_tensor(c(NaN, Inf, -Inf))), c(NaN, Inf, -Inf))
  long <- as.double(1:40000)
  expect_identical(ggml_get_f32(as_tensor(long)), long)
})

test_that("views are read and written in their own order", {
  values <- array(as.double(1:24), 2:4)
  x <- as_tensor(values)
  permuted <- ggml_permute(ggml_init(), x, 2, 0, 1, 3)
  expect_identical(as.array(permuted), aperm(values, c(2, 3, 1)))
  ggml_set_f32(permuted, -as.array(permuted))
  expect_identical(as.array(x), -values)
})

test_that("data that does not fit is refused, and nothing is written", {
  x <- as_tensor(1:3, "i8")
  expect_refusal(ggml_set_f32(x, c(7, NA, 7)), "NA at position 2")
  expect_refusal(ggml_set_i32(x, c(7L, 7L, NA)), "NA at position 3")
  expect_refusal(ggml_set_f32(x, c(7, 7, 128)), "i8 cannot hold 128")
  expect_refusal(ggml_set_f32(x, 1:4), "length of 4")
  expect_refusal(ggml_set_f32(x, letters[1:3]), "must be numeric")
  expect_refusal(ggml_backend_tensor_set_data(x, 7, offset = 3), "cannot write")
  expect_refusal(ggml_get_f32_nd(x, 3), "no element")
  expect_identical(ggml_get_i32(x), 1:3)
})

test_that("Q8_0 blocks are as the format defines them", {
  codes <- c(127, -15:15)
  half <- as.raw(c(0x00, 0x38))
  expect_identical(quantize_q8_0(codes / 2, 1, 32), c(half, as.raw(codes %% 256)))
  expect_identical(dequantize_row_q8_0(c(half, as.raw(codes %% 256)), 32), codes / 2)
})

test_that("quantised tensors agree with quantised bytes, and are near their values", {
  set.seed(1)
  values <- matrix(rnorm(512), 256)
  for (type in c("q4_0", "q5_1", "q4_K", "q6_K", "iq4_xs", "mxfp4")) {
    decoded <- ggml_dequantize(type, ggml_quantize_chunk(type, values, 2, 256), 512)
    expect_identical(ggml_get_f32(as_tensor(values, type)), decoded)
    expect_lt(sd(decoded - values), 0.15)
  }
  expect_refusal(quantize_q4_0(values, 3, 256), "need more")
  expect_refusal(quantize_q4_0(values, 1, 33), "whole q4_0 blocks")
  expect_refusal(quantize_q4_0(values / 0, 1, 32), "cannot hold")
  expect_refusal(quantize_q4_0(values, 1, 32, imatrix = 1), "importance")
  expect_refusal(dequantize_row_q4_0(raw(17), 32), "too few")
})
