# Calls every function with arguments drawn from good and bad values, and feeds the results back in.

bad_values <- list(NULL, NA, NA_character_, NaN, Inf, -1, 2^31 - 1, -2^31, 2^53, "text", numeric(), 1:3, list(), sum)

kind_of_argument <- function(name) {
  patterns <- c(
    ggml_context = "^ctx$", ggml_cgraph = "^(graph|leafs)$", ggml_backend = "^backend", ggml_gallocr = "^galloc$",
    ggml_backend_sched = "^sched$", ggml_backend_buffer = "^buffers?$", ggml_backend_dev = "^device$",
    ggml_backend_reg = "^reg$", ggml_backend_event = "^event$", ggml_backend_graph_plan = "^plan$",
    ggml_tensor = "^(tensor|a|b|c|q|k|v|as|ids|src|dst|mask|pw|ph|timesteps)$"
  )
  c(names(patterns)[vapply(patterns, grepl, NA, name)], "number")[1]
}

new_pools <- function() {
  lazy <- fusable_graph(8)
  list2env(list(
    number = as.list(c(0, 0, 1, 1, 1, 2, 2, 3, 4, 8, 32)),
    ggml_context = list(ggml_init(2^20), ggml_init(2^20), lazy$ctx),
    ggml_tensor = list(
      lazy$x, lazy$normed, as_tensor(1:8), as_tensor(random_array(8, 8)), as_tensor(random_array(2, 2, 2, 2), "f16"),
      as_tensor(random_array(32, 2), "q4_0"), as_tensor(c(1, 9), "i32"), as_tensor(numeric())
    ),
    ggml_cgraph = list(lazy$graph), ggml_backend = list(ggml_backend_cpu_init()),
    ggml_gallocr = list(ggml_gallocr_new()), ggml_backend_sched = list(new_scheduler())
  ))
}

pick <- function(values) values[[sample.int(length(values), 1)]]

call_at_random <- function(name, pools) {
  defaults <- formals(name)
  defaults$... <- NULL
  draw <- function(argument) {
    pool <- pools[[kind_of_argument(argument)]]
    if (is.null(pool) || runif(1) < 0.05) pick(c(bad_values, pools$ggml_context[1])) else pick(pool)
  }
  required <- vapply(defaults, is.name, NA)
  result <- do.call(name, sapply(names(defaults)[required | runif(length(defaults)) < 0.3], draw, simplify = FALSE))
  if (!inherits(result, "tenon_handle")) return()
  kind <- class(result)[1]
  if (kind == "ggml_tensor" && prod(pmax(ggml_tensor_shape(result), 1)) > 1e5) {
    # Anything vast would only take long, and must not be given memory later.
    return(lapply(pools$ggml_context, ggml_reset))
  }
  pools[[kind]] <- c(pools[[kind]], result)
  if (kind == "ggml_tensor") {
    graph <- ggml_build_forward_expand(pick(pools$ggml_context), result)
    pools$ggml_cgraph <- c(pools$ggml_cgraph, graph)
    ggml_backend_sched_graph_compute(pick(pools$ggml_backend_sched), graph)
  }
}

test_that("no call fails except with a tenon_error", {
  names <- ls("package:tenon", pattern = "^(ggml|gguf|(de)?quantize.*q4_0)")
  # These write files, or change what other tests see.
  names <- names[!grepl("dump_dot|export_allocs|gguf_write|_unload|ggml_set_.*threads|log_set", names)]
  others <- character()
  note <- function(error) if (!inherits(error, "tenon_error")) others <<- c(others, paste(name, error))
  for (round in seq_len(as.integer(Sys.getenv("TENON_RANDOM_ROUNDS", 10)))) {
    set.seed(round)
    for (batch in split(sample(names), seq_along(names) %% 4)) {
      pools <- new_pools()
      capture.output(for (name in batch) tryCatch(suppressWarnings(call_at_random(name, pools)), error = note))
    }
  }
  expect_identical(unique(others), character())
})
