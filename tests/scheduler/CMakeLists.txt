tenon_test(scheduler ggml)
