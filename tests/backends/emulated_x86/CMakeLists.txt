# The CPU kernels' tests for AVX-VNNI and AVX-512, on a processor that has only AVX2. qemu runs neither, so SIMDe
# stands in for their intrinsics. `make test-emulated-x86` builds and runs this.

if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    return()
endif()

tenon_sources(kernel_tests "${PROJECT_SOURCE_DIR}/tests/backends/cpu")
add_executable(test_emulated_x86 EXCLUDE_FROM_ALL instruction_sets.cpp)
target_link_libraries(test_emulated_x86 PRIVATE tenon_engine tenon_device_suite)
add_library(emulated_x86_tests OBJECT EXCLUDE_FROM_ALL ${kernel_tests})
target_include_directories(emulated_x86_tests PRIVATE "${PROJECT_SOURCE_DIR}/tests")
target_compile_options(emulated_x86_tests PRIVATE -O1)
target_link_libraries(emulated_x86_tests PUBLIC tenon_device_suite GTest::gmock GTest::gtest_main)
target_link_libraries(test_emulated_x86 PRIVATE emulated_x86_tests)
set_target_properties(test_emulated_x86 PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
set_target_properties(emulated_x86_tests PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# Those that measure the processor ask for its registers by name.
list(FILTER simd_sources EXCLUDE REGEX "/peak.cpp$")
function(tenon_emulated_table name bits sources)
    add_library(${name} OBJECT EXCLUDE_FROM_ALL ${sources})
    target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}/src")
    target_compile_definitions(${name} PRIVATE TENON_ISA=${name} TENON_ISA_NAME="${name}" EMULATED_BITS=${bits})
    # Inlining all of SIMDe into every kernel would take the compiler far longer than the tests take without it.
    target_compile_options(${name} PRIVATE ${avx2_flags} -O0 -w -Wno-psabi -flax-vector-conversions
                           -include "${CMAKE_CURRENT_SOURCE_DIR}/intrinsics.h")
    set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    target_link_libraries(test_emulated_x86 PRIVATE ${name})
endfunction()

tenon_emulated_table(emulated_vnni_256 256 "${simd_sources}")
tenon_emulated_table(emulated_vnni_512 512 "${simd_sources}")
tenon_emulated_table(emulated_bf16 512 "${bf16_sources}")
target_compile_definitions(emulated_bf16 PRIVATE TENON_BASE_ISA=emulated_vnni_512)
tenon_emulated_table(emulated_zen 512 "${zen_sources}")
target_compile_definitions(emulated_zen PRIVATE TENON_BASE_ISA=emulated_bf16 EMULATED_VBMI)
