#' Graphs
#'
#' A graph lists the ops that lead to a result, in an order in which they can run. It can be computed again after its
#' inputs have been rewritten. An interrupt stops it between ops.
#'
#' @eval help_for("graphs", i0 = "The first node, from 0, and the node after the last.")
#' @examples
#' ctx <- ggml_init()
#' x <- ggml_new_tensor_1d(ctx, GGML_TYPE_F32, 3)
#' y <- ggml_sum(ctx, ggml_sqr(ctx, x))
#' graph <- ggml_build_forward_expand(ctx, y)
#' ggml_set_f32(x, 1:3)
#' ggml_graph_compute(ctx, graph)
#' ggml_get_f32(y)
#' @name graphs
NULL

#' Back ends
#'
#' A back end computes graphs on one [device][devices].
#'
#' @eval help_for("backends", type = "A device's type, such as [ggml_backend_device_type_cpu()].")
#' @examples
#' ctx <- ggml_init()
#' y <- ggml_exp(ctx, as_tensor(0:2))
#' ggml_backend_graph_compute(ggml_backend_cpu_init(), ggml_build_forward_expand(ctx, y))
#' y
#' @name backends
NULL

#' Devices
#'
#' Besides those that are listed there is the device `"Reference"`, whose plain, slow loops define each op.
#'
#' @eval help_for("devices", type = "A device's type.", op = "The result of an op.")
#' @examples
#' tenon_devices()
#' @name devices
NULL

tenon_devices <- function() {
  row <- function(index) {
    device <- ggml_backend_dev_get(index)
    features <- unlist(device_features(device))
    data.frame(
      ggml_backend_dev_get_props(device)[c("name", "description", "memory_total")],
      features = paste0(names(features), ifelse(features == "1", "", paste0("=", features)), collapse = " ")
    )
  }
  do.call(rbind, lapply(seq_len(ggml_backend_dev_count()) - 1, row))
}

ggml_backend_dev_memory <- function(device) {
  props <- ggml_backend_dev_get_props(device)
  c(free = props$memory_free, total = props$memory_total)
}

ggml_backend_device_type_cpu <- function() 0L
ggml_backend_device_type_gpu <- function() 1L
ggml_backend_device_type_igpu <- function() 2L
ggml_backend_device_type_accel <- function() 3L

#' Buffers
#'
#' A buffer holds the data of a `no_alloc` context's tensors. The context keeps it alive.
#'
#' @eval help_for("buffers", value = "A byte, from 0 to 255.")
#' @examples
#' ctx <- ggml_init(no_alloc = TRUE)
#' x <- ggml_new_tensor_1d(ctx, GGML_TYPE_F32, 1000)
#' ggml_backend_alloc_ctx_tensors(ctx, ggml_backend_cpu_init())
#' @name buffers
NULL

ggml_backend_buffer_usage_any <- function() 0L
ggml_backend_buffer_usage_weights <- function() 1L
ggml_backend_buffer_usage_compute <- function() 2L

#' Graph allocators
#'
#' An allocator gives memory to those tensors of a graph that lack it. Tensors that are not needed at the same time
#' share their bytes, so mark with [ggml_set_output()] any but the last that is to be read afterwards.
#'
#' @eval help_for("allocators")
#' @seealso [ggml_graph_allocations()] to see the result.
#' @examples
#' ctx <- ggml_init(no_alloc = TRUE)
#' x <- ggml_new_tensor_1d(ctx, GGML_TYPE_F32, 1000)
#' graph <- ggml_build_forward_expand(ctx, ggml_exp(ctx, ggml_neg(ctx, ggml_sqr(ctx, x))))
#' galloc <- ggml_gallocr_new()
#' ggml_gallocr_alloc_graph(galloc, graph)
#' ggml_gallocr_get_buffer_size(galloc)
#' @name allocators
NULL

#' Schedulers
#'
#' A scheduler divides a graph among back ends, fuses its ops, allocates it as an [allocator][allocators] does, and
#' computes it. An intermediate result that was fused away cannot be read, unless marked with [ggml_set_output()].
#'
#' @eval help_for("schedulers")
#' @examples
#' ctx <- ggml_init(no_alloc = TRUE)
#' x <- ggml_new_tensor_1d(ctx, GGML_TYPE_F32, 3)
#' y <- ggml_soft_max(ctx, x)
#' graph <- ggml_build_forward_expand(ctx, y)
#' sched <- ggml_backend_sched_new(list(ggml_backend_init_best()))
#' ggml_backend_sched_alloc_graph(sched, graph)
#' ggml_set_f32(x, 1:3)
#' ggml_backend_sched_graph_compute(sched, graph)
#' y
#' @name schedulers
NULL
