all_types <- unlist(mget(ls("package:tenon", pattern = "^GGML_TYPE_"), as.environment("package:tenon")))

test_that("each type's constant is the library's number for it", {
  expect_equal(paste0("GGML_TYPE_", toupper(vapply(all_types, ggml_type_name, ""))), names(all_types))
})

test_that("a context of the estimated size holds the tensor exactly, for every type", {
  for (type in all_types) {
    ne0 <- 3 * ggml_blck_size(type)
    size <- ggml_estimate_memory(type, ne0, 5, 7)
    ctx <- ggml_init(size)
    ggml_new_tensor_3d(ctx, type, ne0, 5, 7)
    expect_equal(ggml_used_mem(ctx), size)
  }
  expect_equal(ggml_estimate_memory(GGML_TYPE_Q4_0, 4096, 4096) - ggml_tensor_overhead(), 4096^2 / 32 * 18)
})

test_that("sizes past 2 GiB are right, from integers too", {
  size <- ggml_estimate_memory(GGML_TYPE_F16, 50000L, 50000L)
  expect_equal(size, 5e9 + ggml_tensor_overhead())
  ctx <- ggml_init(ggml_estimate_memory(GGML_TYPE_I8, 2^31 + 16))
  on.exit(ggml_free(ctx))
  x <- ggml_new_tensor_1d(ctx, GGML_TYPE_I8, 2^31 + 16)
  ggml_backend_tensor_set_data(x, 7, offset = 2^31 + 15)
  expect_identical(ggml_backend_tensor_get_data(x, offset = 2^31 + 14), c(0L, 7L))
  expect_equal(ggml_get_max_tensor_size(ctx), 2^31 + 16)
  expect_output(print(x), "2,147,483,654 more")
})

test_that("the status is printed in MB and returned in bytes", {
  ctx <- ggml_init(4 * 1024^2)
  ggml_set_name(ggml_new_tensor_1d(ctx, GGML_TYPE_I8, 1024^2 - ggml_tensor_overhead()), "quarter")
  expect_output(status <- expect_invisible(ggml_print_mem_status(ctx)), "Used: +1.00 MB \\(25.0%\\)")
  expect_identical(status, list(total = 4 * 1024^2, used = 1024^2, free = 3 * 1024^2))
  expect_output(ggml_print_objects(ctx), "quarter")
})

test_that("a full context is an error that leaves it usable", {
  ctx <- ggml_init(1024)
  error <- expect_refusal(ggml_new_tensor_1d(ctx, GGML_TYPE_F32, 1000), "context is full")
  expect_identical(conditionCall(error), quote(ggml_new_tensor_1d(ctx, GGML_TYPE_F32, 1000)))
  expect_equal(ggml_get_f32(ggml_new_f32(ctx, 3)), 3)
  expect_refusal(ggml_init(2^52), "cannot allocate")
})

test_that("no_alloc leaves tensors without data", {
  ctx <- ggml_init()
  ggml_set_no_alloc(ctx, TRUE)
  expect_true(ggml_get_no_alloc(ctx))
  x <- ggml_new_tensor_1d(ctx, GGML_TYPE_F32, 1e12)
  expect_equal(ggml_used_mem(ctx), ggml_tensor_overhead())
  expect_refusal(ggml_get_f32(x), "no memory")
  expect_refusal(ggml_graph_compute(ctx, ggml_build_forward_expand(ctx, ggml_neg(ctx, x))), "no memory")
})

test_that("contexts that nothing uses are collected without being asked", {
  collected <- FALSE
  invisible(gc())
  reg.finalizer(ggml_init(), function(ctx) collected <<- TRUE)
  for (i in 1:8) ggml_init(2^28)
  expect_true(collected)
})
