tenon_test(backends/hexagon/device tenon_test_support ggml)
target_compile_definitions(test_backends_hexagon_device PRIVATE
    EMULATOR="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/tenon-hexagon-emulator")
