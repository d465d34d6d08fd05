tenon_test(abi ggml)
target_include_directories(test_abi PRIVATE "${PROJECT_SOURCE_DIR}/src")
