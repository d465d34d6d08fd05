tenon_test(types tenon_engine ggml)
