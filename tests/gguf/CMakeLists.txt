tenon_test(gguf ggml)
