tenon_test(abi ggml)
