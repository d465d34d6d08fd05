regression <- function(ctx = ggml_init(), batch = 10) {
  points <- ggml_opt_dataset_init("f32", "f32", 2, 1, 50)
  ggml_set_f32(ggml_opt_dataset_data(points), rbind(1, scale(cars$speed)[, 1]))
  ggml_set_f32(ggml_opt_dataset_labels(points), cars$dist / 50)
  x <- ggml_new_tensor_2d(ctx, "f32", 2, batch)
  weights <- ggml_set_param(ggml_new_tensor_1d(ctx, "f32", 2))
  list(
    ctx = ctx, x = x, weights = weights, y = ggml_mul_mat(ctx, weights, x), points = points,
    sched = ggml_backend_sched_new(list(ggml_backend_cpu_init()))
  )
}

test_that("a gradient is the one worked out by hand", {
  ctx <- ggml_init()
  x <- ggml_set_param(ggml_new_tensor_1d(ctx, "f32", 3))
  ggml_set_f32(x, 1:3)
  loss <- ggml_set_loss(ggml_sum(ctx, ggml_mul(ctx, x, ggml_sin(ctx, x))))
  graph <- ggml_build_backward_expand(ctx, ggml_build_forward_expand(ctx, loss))
  ggml_graph_reset(graph)
  ggml_graph_compute(ctx, graph)
  expect_equal(ggml_get_f32(ggml_graph_get_grad(graph, x)), sin(1:3) + 1:3 * cos(1:3), tolerance = 1e-6)
})

test_that("fitting finds the coefficients of lm()", {
  model <- regression()
  faster <- list(on_epoch_begin = function(epoch, logs, state) ggml_opt_set_lr(state$lr_ud, sgd_lr = 0.3))
  history <- ggml_fit(
    model$sched, model$ctx, model$x, model$y, model$points,
    optimizer = ggml_opt_optimizer_type_sgd(), nepoch = 20, nbatch_logical = 50, callbacks = list(faster), silent = TRUE
  )
  expected <- lm(dist / 50 ~ scale(speed), cars)
  expect_equal(ggml_get_f32(model$weights), unname(coef(expected)), tolerance = 1e-5)
  expect_equal(history$train_loss[20], mean(residuals(expected)^2), tolerance = 1e-5)
})

test_that("callbacks lower the rate and stop a run that has stalled", {
  model <- regression()
  seen <- new.env()
  note <- list(on_epoch_end = function(epoch, logs, state) seen$rates <- c(seen$rates, ggml_opt_get_lr(state$lr_ud)[1]))
  stopping <- ggml_callback_early_stopping(patience = 2, min_delta = 1)
  callbacks <- list(ggml_schedule_cosine_decay(T_max = 3), note, stopping)
  history <- suppressMessages(ggml_fit(
    model$sched, model$ctx, model$x, model$y, model$points,
    nbatch_logical = 10, val_split = 0.2, callbacks = callbacks
  ))
  expect_identical(history$epoch, 1:3)
  expect_equal(unname(seen$rates), c(1, 0.75, 0.25) / 1000, tolerance = 1e-6)
})

test_that("a graph can be given for each batch", {
  model <- regression()
  optimizer <- ggml_opt_init(model$sched, ggml_opt_loss_type_mse(), ggml_opt_optimizer_type_sgd())
  ctx <- ggml_init(no_alloc = TRUE)
  x <- ggml_new_tensor_2d(ctx, "f32", 2, 1)
  y <- ggml_mul_mat(ctx, model$weights, x)
  ggml_opt_prepare_alloc(optimizer, ctx, ggml_build_forward_expand(ctx, y), x, y)
  ggml_opt_alloc(optimizer)
  ggml_set_f32(x, c(1, 2))
  ggml_set_f32(ggml_opt_labels(optimizer), 5)
  ggml_opt_eval(optimizer)
  expect_equal(ggml_get_f32(model$weights), c(0.01, 0.02), tolerance = 1e-6)
})

test_that("what has been freed gives errors, and no crash", {
  model <- regression()
  optimizer <- ggml_opt_init(model$sched, ggml_opt_loss_type_mse(), 0, 1, model$ctx, model$x, model$y)
  data <- ggml_opt_dataset_data(model$points)
  labels <- ggml_opt_labels(optimizer)
  ggml_opt_dataset_free(model$points)
  expect_error(ggml_get_f32(data), class = "tenon_error")
  ggml_free(model$ctx)
  expect_error(ggml_opt_alloc(optimizer), "has been freed")
  ggml_backend_sched_free(model$sched)
  expect_error(ggml_opt_alloc(optimizer), "scheduler that has been freed")
  ggml_opt_free(optimizer)
  expect_error(ggml_get_f32(labels), class = "tenon_error")
})
