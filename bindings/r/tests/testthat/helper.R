expect_refusal <- function(object, pattern = NULL) {
  expect_error({{ object }}, pattern, class = "tenon_error")
}

random_array <- function(...) array(rnorm(prod(...)), c(...))

# The values of `op(ctx, ...)`, with arrays among the arguments made into tensors.
computed <- function(op, ...) {
  ctx <- ggml_init()
  result <- do.call(op, c(ctx, lapply(list(...), function(x) if (is.array(x)) as_tensor(x) else x)))
  ggml_graph_compute(ctx, ggml_build_forward_expand(ctx, result))
  as.array(result)
}

expect_close <- function(object, expected, tolerance = 1e-5) {
  expect_equal(as.array(object), as.array(expected), tolerance = tolerance)
}

# A graph without memory, in which a scheduler can fuse `normed` with what follows.
fusable_graph <- function(n = 64) {
  ctx <- ggml_init(no_alloc = TRUE)
  x <- ggml_set_input(ggml_new_tensor_1d(ctx, GGML_TYPE_F32, n))
  normed <- ggml_rms_norm(ctx, x, 0)
  y <- ggml_mul(ctx, normed, as_tensor(rep(2, n)))
  list(ctx = ctx, x = x, normed = normed, y = y, graph = ggml_build_forward_expand(ctx, y))
}

new_scheduler <- function() ggml_backend_sched_new(list(ggml_backend_cpu_init()))

# A llama whose tokens are bytes and whose layer adds nothing, so that each byte is followed by the next in ASCII.
counting_model <- function() {
  path <- tempfile(fileext = ".gguf")
  width <- 256L
  ones <- rep(1, width)
  none <- matrix(0, width, width)
  tensors <- list(token_embd = diag(width), output_norm = ones, output = diag(width)[, c(width, seq_len(width - 1))])
  tensors[paste0("blk.0.attn_", c("q", "k", "v", "output"))] <- list(none)
  tensors[paste0("blk.0.ffn_", c("gate", "up", "down"))] <- list(none)
  tensors[paste0("blk.0.", c("attn_norm", "ffn_norm"))] <- list(ones)
  names(tensors) <- paste0(names(tensors), ".weight")
  gguf_write(path, tensors, list(
    general.architecture = "llama", llama.block_count = 1L, llama.context_length = 4096L,
    llama.embedding_length = width, llama.feed_forward_length = width, llama.attention.head_count = 4L,
    llama.attention.layer_norm_rms_epsilon = 1e-5, tokenizer.ggml.model = "llama",
    tokenizer.ggml.tokens = sprintf("<0x%02X>", 0:255), tokenizer.ggml.token_type = rep(6L, width),
    tokenizer.ggml.scores = numeric(width), tokenizer.ggml.add_bos_token = FALSE,
    tokenizer.ggml.add_space_prefix = FALSE, tokenizer.ggml.bos_token_id = 1L, tokenizer.ggml.eos_token_id = 123L
  ))
  path
}
