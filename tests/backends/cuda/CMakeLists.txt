# The module's sources, compiled for the host against shim/. Its fibers switch stacks in x86-64 assembly.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    return()
endif()

tenon_sources(shim_sources "${CMAKE_CURRENT_SOURCE_DIR}/shim")
list(FILTER cuda_host_sources EXCLUDE REGEX "_library.cpp$")
add_library(cuda_on_shim OBJECT ${shim_sources} ${cuda_host_sources} "${cuda_kernels}")
target_include_directories(cuda_on_shim PUBLIC shim/include "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(cuda_on_shim PUBLIC tenon_engine)
target_compile_options(cuda_on_shim PRIVATE -O1)
# A GPU faults on a misaligned access, so the kernels trap on one here, and on an index outside an array.
set_source_files_properties("${cuda_kernels}" PROPERTIES LANGUAGE CXX COMPILE_OPTIONS
    "-fsanitize=alignment,bounds;-fsanitize-undefined-trap-on-error;-fno-strict-aliasing;-Wno-unknown-pragmas")

# For TENON_CUDA_MODULE, in the tests of whole models.
add_library(tenon-cuda-shim MODULE)
target_link_libraries(tenon-cuda-shim PRIVATE cuda_on_shim)
set_target_properties(tenon-cuda-shim PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")

tenon_test(backends/cuda/device cuda_on_shim tenon_device_suite)
