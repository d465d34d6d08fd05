tenon_test(scheduler ggml tenon_engine)
