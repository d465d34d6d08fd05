set.seed(1)
a <- random_array(4, 3)
b <- random_array(4, 3)
x <- as_tensor(a)
y <- as_tensor(b)

test_that("a tensor has the dimensions and elements of its array", {
  expect_identical(dim(x), c(4L, 3L))
  expect_equal(length(x), 12)
  expect_close(x, a)
  expect_close(x[2, ], a[2, ])
  expect_close(t(x), t(a))
  expect_identical(as.array(as_tensor(array(1:24, 1:4), "i32")), array(1:24, 1:4))
})

test_that("arithmetic means what it does for arrays", {
  formulas <- expression(
    x + y, x - b, a * y, x / y, 1 / x, x - 1:4, 1:2 - x, -x, +x, x^2, 2^x, x %% 1, x > y, exp(x), sqrt(abs(x)),
    round(x, 1), log(abs(x), 2), cumsum(x), sum(x, y), range(x), mean(x)
  )
  for (formula in formulas) expect_close(eval(formula), eval(formula, list(x = a, y = b)))
  expect_close(as_tensor(1:32, "f16") + as_tensor(1:32, "i32"), 2 * 1:32)
  expect_close(ggml_transpose(ggml_init(), x) + t(b), t(a + b))
  expect_equal(length(as_tensor(numeric()) + numeric()), 0)
  expect_refusal(x + t(y), "non-conformable arguments: 4 x 3 and 3 x 4")
  expect_refusal(x + 1:5, "non-conformable")
  expect_refusal(x + 1:24, "non-conformable")
  expect_refusal(x + NA, "NA")
})

test_that("%*% has R's rows and columns", {
  expect_close(x %*% t(y), a %*% t(b))
  expect_close(t(a) %*% y, crossprod(a, b))
  expect_close(1:4 %*% x, 1:4 %*% a)
  expect_close(x %*% 1:3, drop(a %*% 1:3))
  expect_close(as_tensor(1:3) %*% t(1:2), outer(1:3, 1:2))
  expect_close(as_tensor(1:3) %*% as_tensor(1:3), 14)
  expect_refusal(x %*% y, "non-conformable")
})

test_that("results do not change with their operands", {
  operand <- as_tensor(1:3)
  result <- t(operand)
  ggml_set_zero(operand)
  expect_close(result, t(1:3))
  copy <- result
  copy[, 2] <- 7
  expect_identical(c(as.integer(copy), as.integer(result)), c(1L, 7L, 3L, 1:3))
  expect_null(ggml_get_name(result))
})

test_that("printing shows the values, or why it cannot", {
  small <- matrix(1:6, 2)
  expect_identical(capture.output(as_tensor(small)), c("<ggml_tensor f32[2, 3]>", capture.output(small)))
  large <- matrix(1:6400, 64)
  expect_identical(capture.output(as_tensor(large))[2:12], capture.output(large[1:10, 1:6]))
  expect_output(print(as_tensor(large, "q8_0")), "6,340 more")
  ctx <- ggml_init(1024)
  lazy <- ggml_neg(ctx, x)
  expect_output(print(lazy), "not been computed")
  expect_refusal(lazy + 1, "not been computed")
  expect_output(print(ctx), "of 1,024 bytes")
  ggml_free(ctx)
  expect_output(print(lazy), "freed")
})
