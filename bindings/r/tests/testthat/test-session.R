# A graph that would take minutes.
endless_graph <- function() {
  ctx <- ggml_init(no_alloc = TRUE)
  weights <- as_tensor(diag(1024))
  result <- Reduce(function(x, i) ggml_mul_mat(ctx, weights, x), 1:5000, weights)
  graph <- ggml_build_forward_expand(ctx, result)
  ggml_gallocr_alloc_graph(ggml_gallocr_new(), graph)
  list(ctx = ctx, graph = graph)
}

test_that("an interrupt stops a graph, and its handlers cannot free what is in use", {
  work <- endless_graph()
  refusal <- NULL
  outcome <- tryCatch(interrupt = function(condition) "interrupted", withCallingHandlers(
    {
      system(sprintf("(sleep 0.3; kill -INT %d)", Sys.getpid()), wait = FALSE)
      ggml_graph_compute(work$ctx, work$graph)
    },
    interrupt = function(condition) refusal <<- tryCatch(ggml_free(work$ctx), error = conditionMessage)
  ))
  expect_identical(outcome, "interrupted")
  expect_match(refusal, "while it is computing")
  expect_close(as_tensor(1:3) * 2, c(2, 4, 6))
})

test_that("a time limit stops a scheduler and a quantiser", {
  work <- endless_graph()
  values <- rnorm(2^22)
  within_limit <- function(work) {
    setTimeLimit(elapsed = 0.2, transient = TRUE)
    on.exit(setTimeLimit())
    tryCatch(work, error = conditionMessage)
  }
  expect_match(within_limit(ggml_backend_sched_graph_compute(new_scheduler(), work$graph)), "time limit")
  expect_match(within_limit(quantize_iq2_xs(values, 1, 2^22)), "time limit")
})

test_that("forked processes compute after their parent's threads have started", {
  threads <- ggml_get_n_threads()
  on.exit(ggml_set_n_threads(threads))
  ggml_set_n_threads(2)
  x <- as_tensor(random_array(256, 256))
  expected <- as.array(x %*% x)
  results <- parallel::mclapply(1:2, mc.cores = 2, function(i) {
    gc()
    list(product = as.array(x %*% x), threads = length(dir("/proc/self/task")))
  })
  for (result in results) {
    expect_identical(result$product, expected)
    expect_gte(result$threads, 2)
  }
})

test_that("the library is inside the package, and hidden", {
  expect_false(any(grepl("libggml", readLines("/proc/self/maps"))))
  symbols <- system2("nm", c("-D", "--defined-only", shQuote(getLoadedDLLs()$tenon[["path"]])), stdout = TRUE)
  expect_identical(sub(".* ", "", symbols), "R_init_tenon")
  expect_identical(tenon_version(), as.character(packageVersion("tenon")))
})

test_that("the kernels are chosen for the processor", {
  skip_if_not(ggml_cpu_has_avx2() && Sys.getenv("TENON_CPU") == "")
  expect_match(tenon_devices()$features[1], "=avx")
})
