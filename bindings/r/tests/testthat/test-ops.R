set.seed(1)
a <- random_array(8, 3)
b <- random_array(8, 3)

test_that("functions of one element agree with R, in place too", {
  expected <- list(
    abs = abs(a), sgn = sign(a), neg = -a, sqr = a^2, exp = exp(a), expm1 = expm1(a), sin = sin(a), cos = cos(a),
    tanh = tanh(a), floor = floor(a), ceil = ceiling(a), trunc = trunc(a), round = round(a), step = (a > 0) + 0,
    relu = pmax(a, 0), elu = ifelse(a > 0, a, expm1(a)), sigmoid = plogis(a), silu = a * plogis(a),
    softplus = log1p(exp(a)), gelu_erf = a * pnorm(a), gelu_quick = a * plogis(1.702 * a)
  )
  for (name in names(expected)) {
    for (form in c("", "_inplace")) expect_close(computed(paste0("ggml_", name, form), a), expected[[name]])
  }
})

test_that("ops on rows agree with R on columns", {
  expect_close(computed(ggml_sub, a, b[, 1, drop = FALSE]), a - b[, 1])
  expect_close(computed(ggml_sum_rows, a), t(colSums(a)))
  expect_close(computed(ggml_soft_max, a), prop.table(exp(a), 2))
  expect_close(computed(ggml_rms_norm, a, eps = 0), sweep(a, 2, sqrt(colMeans(a^2)), "/"))
  expect_close(computed(ggml_argsort, a, GGML_SORT_ORDER_DESC), apply(-a, 2, order) - 1L)
  expect_close(computed(ggml_glu, a, GGML_GLU_OP_REGLU), pmax(a[1:4, ], 0) * a[5:8, ])
  expect_close(computed(ggml_get_rows, a, as_tensor(c(2, 0), "i32")), a[, c(3, 1)])
  expect_close(computed(ggml_concat, a, b, dim = 1), cbind(a, b))
  expect_close(computed(ggml_pool_1d, a, GGML_OP_POOL_MAX, 2), pmax(a[c(1, 3, 5, 7), ], a[c(2, 4, 6, 8), ]))
})

test_that("products, attention and rotations agree with R", {
  expect_close(computed(ggml_mul_mat, a, b[, 1:2]), crossprod(a, b[, 1:2]))
  expect_close(computed(ggml_out_prod, a, b[1:2, ]), tcrossprod(a, b[1:2, ]))
  attended <- b %*% prop.table(exp(crossprod(b, a) / 2), 2)
  expect_close(drop(computed(ggml_flash_attn_ext, a, b, b, scale = 0.5)), attended, 1e-3)
  unit <- array(c(1, 0))
  expect_close(computed(ggml_rope_ext, unit, as_tensor(2, "i32"), n_dims = 2), c(cos(2), sin(2)))
  positions <- as_tensor(c(0, 3, 0, 0), "i32")
  turned <- computed(ggml_rope_multi, unit, positions, NULL, 2, c(0, 1, 0, 0), GGML_ROPE_TYPE_MROPE)
  expect_close(turned, c(cos(3), sin(3)))
})

test_that("more groups than channels cost nothing", {
  expect_equal(computed(ggml_group_norm, a, 2^30), computed(ggml_group_norm, a, 1))
})

test_that("wrong shapes and positions are errors", {
  expect_refusal(computed(ggml_mul_mat, a, t(b)), "mul_mat")
  expect_refusal(computed(ggml_add, a, t(b)), "add")
  expect_refusal(computed(ggml_view_1d, a, 24, offset = 4), "does not fit")
  expect_refusal(computed(ggml_timestep_embedding, matrix(0, 3, 0), 2), "empty")
  for (row in c(-1, 3)) expect_refusal(computed(ggml_get_rows, a, as_tensor(row, "i32")), "no row")
  expect_refusal(ggml_set_op_params_i32(ggml_pad(ggml_init(), as_tensor(a), 1), 0, 1000), "cannot be changed")
})

test_that("a graph may be long, have several results, and be computed in parts", {
  ctx <- ggml_init()
  one <- as_tensor(1)
  sums <- Reduce(function(sum, i) ggml_add(ctx, sum, one), 1:3000, one, accumulate = TRUE)
  negated <- ggml_neg(ctx, one)
  graph <- ggml_build_forward_expand(ctx, list(sums[[3001]], negated))
  ggml_graph_compute(ctx, ggml_graph_view(graph, 0, 10))
  expect_equal(c(ggml_get_f32(sums[[11]]), ggml_get_f32(sums[[12]])), c(11, 0))
  ggml_graph_compute(ctx, graph)
  expect_equal(c(ggml_get_f32(sums[[3001]]), ggml_get_f32(negated)), c(3001, -1))
})

test_that("a buffer, an allocator, a scheduler and the reference device give the same result", {
  x <- rnorm(64)
  result <- function(allocate, compute = function(graph) ggml_backend_graph_compute(backend, graph)) {
    parts <- fusable_graph()
    allocate(parts)
    ggml_set_f32(parts$x, x)
    expect_identical(compute(parts$graph), 0L)
    expect_close(parts$y, 2 * x / sqrt(mean(x^2)))
  }
  for (backend in list(ggml_backend_cpu_init(), ggml_backend_init_by_name("Reference"))) {
    result(function(parts) ggml_backend_alloc_ctx_tensors(parts$ctx, backend))
    result(function(parts) ggml_gallocr_alloc_graph(ggml_gallocr_new(), parts$graph))
    sched <- ggml_backend_sched_new(list(backend))
    result(
      function(parts) ggml_backend_sched_alloc_graph(sched, parts$graph),
      function(graph) ggml_backend_sched_graph_compute(sched, graph)
    )
  }
})
