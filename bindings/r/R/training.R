#' Gradients
#'
#' Mark the parameters with [ggml_set_param()] and the loss with `ggml_set_loss()`. [Optimisers][optimizers] do all
#' this themselves, given the parameters.
#'
#' @eval help_for("gradients", c = "The table.")
#' @examples
#' ctx <- ggml_init()
#' x <- ggml_set_param(ggml_new_tensor_1d(ctx, GGML_TYPE_F32, 3))
#' ggml_set_f32(x, 1:3)
#' loss <- ggml_set_loss(ggml_sum(ctx, ggml_sqr(ctx, x)))
#' graph <- ggml_build_backward_expand(ctx, ggml_build_forward_expand(ctx, loss))
#' ggml_graph_reset(graph)
#' ggml_graph_compute(ctx, graph)
#' ggml_get_f32(ggml_graph_get_grad(graph, x))
#' @name gradients
NULL

#' Data sets
#'
#' Points and their labels, for [fitting].
#'
#' @eval help_for(
#'   "datasets",
#'   type_data = "The type of the points.", type_label = "The type of the labels.",
#'   ne_datapoint = "The elements in a point.", ne_label = "The elements in a label; 0 for no labels.",
#'   ndata = "The number of points.", ndata_shard = "How many neighbours stay together in shuffling.",
#'   idata = "How many of the first points to shuffle; negative for all.", ibatch = "The batch, from 0.",
#'   data_batch = "A tensor, whose size gives that of a batch.", labels_batch = "A tensor, or `NULL` without labels."
#' )
#' @name datasets
NULL

#' Optimisers
#'
#' An optimiser takes batches through a graph and a loss, and changes the tensors that [ggml_set_param()] has marked.
#' Those and the inputs must have memory already. [Fitting][fitting] runs whole loops.
#'
#' @eval help_for(
#'   "optimizers",
#'   opt_period = "How many batches make a step.", node = "A parameter.", lr_ud = "An optimiser's rates.",
#'   adamw_lr = "AdamW's rate.", sgd_lr = "The rate of plain descent.", backward = "Whether to train on the batch."
#' )
#' @name optimizers
NULL

ggml_opt_loss_type_mean <- function() 0L
ggml_opt_loss_type_sum <- function() 1L
ggml_opt_loss_type_cross_entropy <- function() 2L
ggml_opt_loss_type_mse <- function() 3L
ggml_opt_optimizer_type_adamw <- function() 0L
ggml_opt_optimizer_type_sgd <- function() 1L

ggml_opt_default_params <- function(sched, loss_type) {
  list(
    loss_type = as.integer(check_number(loss_type, 0, 3)), build_type = 30L, opt_period = 1L,
    optimizer = ggml_opt_optimizer_type_adamw()
  )
}

ggml_opt_init <- function(sched, loss_type, optimizer = ggml_opt_optimizer_type_adamw(), opt_period = 1L,
                          ctx_compute = NULL, inputs = NULL, outputs = NULL) {
  native("new_optimizer", sched, loss_type, optimizer, opt_period, ctx_compute, inputs, outputs)
}

ggml_opt_init_for_fit <- function(sched, loss_type, optimizer = ggml_opt_optimizer_type_adamw(), opt_period = 1L,
                                  ctx_compute = NULL, inputs = NULL, outputs = NULL) {
  opt_ctx <- ggml_opt_init(sched, loss_type, optimizer, opt_period, ctx_compute, inputs, outputs)
  list(opt_ctx = opt_ctx, lr_ud = native("optimizer_rates", opt_ctx))
}

ggml_opt_get_lr <- function(lr_ud) structure(native("get_rates", lr_ud), names = c("adamw", "sgd"))

ggml_opt_set_lr <- function(lr_ud, adamw_lr = NA, sgd_lr = NA) {
  given <- function(rate, otherwise) if (length(rate) == 1 && is.na(rate)) otherwise else rate
  rates <- native("get_rates", lr_ud)
  native("set_rates", lr_ud, given(adamw_lr, rates[1]), given(sgd_lr, rates[2]))
}

ggml_opt_result_loss <- function(result) {
  structure(native("result_estimates", result)[1:2], names = c("loss", "uncertainty"))
}

ggml_opt_result_accuracy <- function(result) {
  structure(native("result_estimates", result)[3:4], names = c("accuracy", "uncertainty"))
}
