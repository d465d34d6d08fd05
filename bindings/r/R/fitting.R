#' Fitting
#'
#' Loops of an [optimiser][optimizers] over a [data set][datasets].
#'
#' A callback is a list with functions `on_epoch_begin` and `on_epoch_end`, of `(epoch, logs, state)`. At the end,
#' `logs` has the epoch's figures. `state` is an environment with the rates `lr_ud`, `nepoch`, and `stop`, which a
#' callback may set to `TRUE`.
#'
#' @eval help_for(
#'   "fitting",
#'   idata_split = "How many points to train on; negative for all.",
#'   callback_train = "`TRUE` for progress, `FALSE`, or `function(train, ibatch, ibatch_max, t_start_us, result)`.",
#'   callback_eval = "The same, for the other points.", nepoch = "The number of epochs.",
#'   nbatch_logical = "The points in a step: a whole number of batches.", val_split = "The share that is held out.",
#'   callbacks = "A list of callbacks.", silent = "Whether to show no progress.",
#'   monitor = "The column to watch.", patience = "A number of epochs.", min_delta = "The least change that counts.",
#'   mode = "Whether `\"min\"` or `\"max\"` is best; `\"auto\"` is the first for a loss.", factor = "A factor.",
#'   gamma = "A factor.", step_size = "A number of epochs.", min_lr = "The lowest rate.",
#'   eta_min = "The rate at the end.", T_max = "The epochs that it takes; `NULL` for all."
#' )
#' @examples
#' ctx <- ggml_init()
#' x <- ggml_new_tensor_2d(ctx, GGML_TYPE_F32, 1, 10)
#' slope <- ggml_set_param(ggml_new_tensor_1d(ctx, GGML_TYPE_F32, 1))
#' points <- ggml_opt_dataset_init(GGML_TYPE_F32, GGML_TYPE_F32, 1, 1, 50)
#' ggml_set_f32(ggml_opt_dataset_data(points), cars$speed)
#' ggml_set_f32(ggml_opt_dataset_labels(points), cars$dist)
#' sched <- ggml_backend_sched_new(list(ggml_backend_cpu_init()))
#' ggml_fit(sched, ctx, x, ggml_mul(ctx, x, slope), points,
#'   optimizer = ggml_opt_optimizer_type_sgd(), nepoch = 5, nbatch_logical = 10, silent = TRUE
#' )
#' ggml_get_f32(slope)
#' @name fitting
NULL

points_in_batch <- function(inputs, dataset) {
  ggml_nelements(inputs) / ggml_tensor_shape(ggml_opt_dataset_data(dataset))[1]
}

show_progress <- function(train, ibatch, ibatch_max, t_start_us, result) {
  if (ibatch < ibatch_max && (!interactive() || ibatch %% ceiling(ibatch_max / 50) != 0)) return(invisible())
  loss <- if (is.null(result)) "" else sprintf(", loss %.5f", ggml_opt_result_loss(result)[["loss"]])
  message(
    sprintf("\r%s: batch %d of %d%s", if (train) "training" else "held out", ibatch, ibatch_max, loss),
    appendLF = ibatch == ibatch_max
  )
}

ggml_opt_epoch <- function(opt_ctx, dataset, result_train = NULL, result_eval = NULL, idata_split,
                           callback_train = TRUE, callback_eval = TRUE) {
  if (!ggml_opt_static_graphs(opt_ctx)) fail("the optimiser must have been given a context, inputs and outputs")
  inputs <- ggml_opt_inputs(opt_ctx)
  labels <- ggml_opt_labels(opt_ctx)
  size <- points_in_batch(inputs, dataset)
  points <- ggml_opt_dataset_ndata(dataset)
  if (check_number(idata_split, most = points) < 0) idata_split <- points
  if (points %% size != 0 || idata_split %% size != 0) {
    fail("%s points, %s of them for training, do not divide into batches of %s", points, idata_split, size)
  }
  run <- function(train, first, count, result, callback) {
    if (isTRUE(callback)) callback <- show_progress
    start <- ggml_time_us()
    for (ibatch in seq_len(count)) {
      ggml_opt_dataset_get_batch(dataset, inputs, labels, first + ibatch - 1)
      suspendInterrupts({
        ggml_opt_alloc(opt_ctx, train)
        ggml_opt_eval(opt_ctx, result)
      })
      if (is.function(callback)) callback(train, ibatch, count, start, result)
    }
  }
  run(TRUE, 0, idata_split / size, result_train, callback_train)
  run(FALSE, idata_split / size, (points - idata_split) / size, result_eval, callback_eval)
  invisible()
}

# Whether training is to go on.
call_back <- function(callbacks, event, epoch, logs, state) {
  for (callback in callbacks) {
    if (!state$stop && is.function(callback[[event]])) callback[[event]](epoch, logs, state)
  }
  !state$stop
}

figures_of <- function(result) {
  if (ggml_opt_result_ndata(result) == 0) return(list(NA_real_, NA_real_))
  list(ggml_opt_result_loss(result)[["loss"]], ggml_opt_result_accuracy(result)[["accuracy"]])
}

ggml_fit_opt <- function(sched, ctx_compute, inputs, outputs, dataset, loss_type = ggml_opt_loss_type_mse(),
                         optimizer = ggml_opt_optimizer_type_adamw(), nepoch = 10L, nbatch_logical = 32L,
                         val_split = 0, callbacks = list(), silent = FALSE) {
  size <- points_in_batch(inputs, dataset)
  period <- max(check_number(nbatch_logical, 1) %/% size, 1)
  steps <- ggml_opt_dataset_ndata(dataset) %/% (period * size)
  # With nothing held out, the batches after the last whole step count towards the next epoch's first.
  trained <- if (check_number(val_split, 0, 1) == 0) -1 else floor((1 - val_split) * steps) * period * size
  made <- ggml_opt_init_for_fit(sched, loss_type, optimizer, period, ctx_compute, inputs, outputs)
  on.exit(ggml_opt_free(made$opt_ctx))
  state <- list2env(list(stop = FALSE, lr_ud = made$lr_ud, nepoch = check_number(nepoch, 0)))
  history <- data.frame(
    epoch = integer(), train_loss = double(), train_accuracy = double(), val_loss = double(), val_accuracy = double()
  )
  ggml_opt_dataset_shuffle(made$opt_ctx, dataset)
  for (epoch in seq_len(nepoch)) {
    if (!call_back(callbacks, "on_epoch_begin", epoch, list(), state)) break
    if (!check_flag(silent)) message(sprintf("Epoch %d of %d", epoch, nepoch))
    results <- list(ggml_opt_result_init(), ggml_opt_result_init())
    ggml_opt_dataset_shuffle(made$opt_ctx, dataset, trained)
    ggml_opt_epoch(made$opt_ctx, dataset, results[[1]], results[[2]], trained, !silent, !silent)
    history[epoch, ] <- c(list(epoch), figures_of(results[[1]]), figures_of(results[[2]]))
    if (!call_back(callbacks, "on_epoch_end", epoch, as.list(history[epoch, -1]), state)) break
  }
  history
}

ggml_fit <- ggml_fit_opt

ggml_opt_fit <- function(sched, ctx_compute, inputs, outputs, dataset, loss_type = ggml_opt_loss_type_mse(),
                         optimizer = ggml_opt_optimizer_type_adamw(), nepoch = 1, nbatch_logical = 32, val_split = 0,
                         silent = FALSE) {
  history <- ggml_fit_opt(
    sched, ctx_compute, inputs, outputs, dataset, loss_type, optimizer, nepoch, nbatch_logical, val_split,
    silent = silent
  )
  invisible(as.list(history[-1]))
}

# A callback that calls `act(epoch, state)` whenever the monitored figure has stalled.
on_plateau <- function(monitor, patience, min_delta, mode, act) {
  if (!check_string(mode) %in% c("auto", "min", "max")) fail("`mode` must be \"auto\", \"min\" or \"max\"")
  check_string(monitor)
  check_number(patience, 0)
  check_number(min_delta)
  sign <- if (mode == "min" || (mode == "auto" && grepl("loss", monitor, fixed = TRUE))) 1 else -1
  seen <- list2env(list(best = Inf, stalled = 0))
  list(on_epoch_end = function(epoch, logs, state) {
    cost <- sign * logs[[monitor]]
    if (length(cost) == 0 || is.na(cost)) return(invisible())
    improves <- cost < seen$best - min_delta
    seen$stalled <- if (improves) 0 else seen$stalled + 1
    if (improves) seen$best <- cost
    if (!improves && seen$stalled >= patience) {
      seen$stalled <- 0
      act(epoch, state)
    }
    invisible()
  })
}

set_both_rates <- function(state, rates) ggml_opt_set_lr(state$lr_ud, rates[[1]], rates[[2]])

lower_rates <- function(epoch, state, factor, least = 0) {
  set_both_rates(state, pmax(ggml_opt_get_lr(state$lr_ud) * factor, least))
  message(sprintf("Epoch %d: LR reduced", epoch))
}

ggml_callback_early_stopping <- function(monitor = "val_loss", patience = 5, min_delta = 0, mode = "auto") {
  on_plateau(monitor, patience, min_delta, mode, function(epoch, state) {
    message(sprintf("Early stopping at epoch %d: %s has stalled", epoch, monitor))
    state$stop <- TRUE
  })
}

ggml_schedule_reduce_on_plateau <- function(monitor = "val_loss", factor = 0.5, patience = 5, min_lr = 1e-7,
                                            min_delta = 1e-4, mode = "auto") {
  check_number(factor, 0)
  check_number(min_lr, 0)
  on_plateau(monitor, patience, min_delta, mode, function(epoch, state) lower_rates(epoch, state, factor, min_lr))
}

ggml_schedule_step_decay <- function(step_size = 10, gamma = 0.1) {
  check_number(step_size, 1)
  check_number(gamma, 0)
  list(on_epoch_begin = function(epoch, logs, state) {
    if (epoch > step_size && (epoch - 1) %% step_size == 0) lower_rates(epoch, state, gamma)
  })
}

ggml_schedule_cosine_decay <- function(eta_min = 0, T_max = NULL) { # nolint: object_name_linter. ggmlR's name.
  check_number(eta_min, 0)
  if (!is.null(T_max)) check_number(T_max, 1)
  start <- new.env()
  list(on_epoch_begin = function(epoch, logs, state) {
    if (is.null(start$rates)) start$rates <- ggml_opt_get_lr(state$lr_ud)
    left <- cospi((epoch - 1) / c(T_max, state$nepoch)[1] / 2)^2
    set_both_rates(state, eta_min + left * (start$rates - eta_min))
  })
}
