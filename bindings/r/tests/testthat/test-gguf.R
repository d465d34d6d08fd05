metadata <- list(name = "caf\u00e9", count = 3L, shift = -3L, ratio = 0.5, on = TRUE, words = c("a", "b"), ids = 1:3)
weights <- matrix(as.double(1:6), 2)

example_file <- function() {
  gguf_write(tempfile(), list(w = weights, q = as_tensor(c(127, 1:63), "q8_0")), metadata)
}

test_that("a file written byte by byte is read", {
  number <- function(x, size) c(writeBin(as.integer(x), raw(), size = 4, endian = "little"), raw(size - 4))
  text <- function(x) c(number(nchar(x), 8), charToRaw(x))
  header <- c(
    charToRaw("GGUF"), number(3, 4), number(1, 8), number(1, 8), text("large"), number(4, 4), number(-1, 4),
    text("v"), number(1, 4), number(2, 8), number(GGML_TYPE_I32, 4), number(0, 8)
  )
  writeBin(c(header, raw(-length(header) %% 32), number(7, 4), number(8, 4)), path <- tempfile())
  file <- gguf_load(path)
  expect_identical(gguf_metadata(file), list(large = 2^32 - 1))
  expect_identical(gguf_tensor_data(file, "v"), array(7:8))
})

test_that("what is written comes back as lists and data frames", {
  file <- gguf_load(path <- example_file())
  unlink(path)
  expect_identical(gguf_metadata(file), metadata)
  expect_identical(gguf_metadata_table(file)$type, c("str", "u32", "i32", "f32", "bool", "str", "i32"))
  expect_equal(
    gguf_tensor_table(file)[c("name", "type", "ne0", "ne1", "size_bytes")],
    data.frame(name = c("w", "q"), type = c("f32", "q8_0"), ne0 = c(2, 64), ne1 = c(3, 1), size_bytes = c(24, 68))
  )
  expect_identical(gguf_tensor_info(file, "w"), list(name = "w", shape = 2:3, type = "f32", size_bytes = 24))
  expect_identical(gguf_tensor_data(file, "w"), weights)
  quantised <- gguf_tensor(file, "q")
  gguf_free(file)
  expect_identical(ggml_tensor_type(quantised), GGML_TYPE_Q8_0)
  expect_equal(as.vector(quantised)[1:3], c(127, 1, 2))
  expect_refusal(gguf_metadata(file), "freed")
})

test_that("an empty file has empty tables", {
  file <- gguf_load(gguf_write(tempfile()))
  expect_equal(c(nrow(gguf_metadata_table(file)), nrow(gguf_tensor_table(file))), c(0, 0))
})

test_that("damaged files and wrong names are errors", {
  file <- gguf_load(path <- example_file())
  expect_refusal(gguf_tensor(file, "missing"), "no tensor 'missing'")
  writeBin(head(readBin(path, "raw", 1e4), -60), path)
  expect_refusal(gguf_tensor(file, "q"), "ends inside")
  expect_refusal(gguf_load(path), "ends inside")
  writeLines("not a model at all, but some text", path)
  expect_refusal(gguf_load(path), "GGUF")
  expect_refusal(gguf_write(path, list(weights)), "name")
  expect_refusal(gguf_write(path, metadata = list(key = NA)), "NA")
})
