path <- counting_model()

test_that("a model continues each prompt, until the limit or its end token", {
  expect_identical(tenon_generate(path, c(x = "a", y = "A"), max_tokens = 4), c(x = "bcde", y = "BCDE"))
  model <- tenon_model(path)
  expect_output(text <- tenon_generate(model, "uv", stream = TRUE), "^wxyz$")
  expect_identical(text, "wxyz")
  expect_output(print(model), "llama: 1 layers")
})

test_that("sampling follows R's seed", {
  model <- tenon_model(path)
  sample_text <- function(seed) {
    set.seed(seed)
    tenon_generate(model, "a", 20, temperature = 100, top_k = 0, top_p = 1, min_p = 0)
  }
  expect_identical(sample_text(1), sample_text(1))
  expect_false(identical(sample_text(1), sample_text(2)))
})

test_that("what cannot be run is an error", {
  expect_refusal(tenon_generate(gguf_write(tempfile(fileext = ".gguf")), "a"), "has no tensors")
  expect_refusal(tenon_generate(path, NA_character_), "NA")
  expect_refusal(tenon_generate(path, strrep("a", 5000)), "do not fit")
  expect_refusal(tenon_model(path, device = "none"), "CPU")
})

test_that("the plan has the bytes of the weights and of the cache", {
  plan <- tenon_plan(path, context = 1024)
  expect_equal(plan$weights, sum(gguf_tensor_table(gguf_load(path))$size_bytes))
  expect_equal(plan$kv_cache, 2 * 1024 * 256 * 2)
  expect_equal(tenon_plan(path, context = 1024, cache_type = "q8_0")$kv_cache, plan$kv_cache * 34 / 64)
  expect_equal(plan$total, plan$weights + plan$kv_cache + plan$compute)
  expect_identical(tenon_plan(path, fit = plan$total), plan)
  expect_refusal(tenon_plan(path, fit = 1000), "no context fits")
})
