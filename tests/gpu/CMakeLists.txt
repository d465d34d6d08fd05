# For `make gpu-check`. CTest does not run it, since it needs a GPU.
add_executable(gpu_ops ops_test.cpp)
target_compile_options(gpu_ops PRIVATE -O1)
target_link_libraries(gpu_ops PRIVATE tenon_device_suite GTest::gtest_main)
set_target_properties(gpu_ops PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
