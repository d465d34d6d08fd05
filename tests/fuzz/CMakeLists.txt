# Each file in targets/ is a libFuzzer program, fuzz-NAME. run.py runs them.

option(TENON_FUZZ "Build the fuzzers, which takes Clang" OFF)
if(NOT TENON_TOOLS)
    return()
endif()

tenon_sources(targets targets)
add_library(tenon_fuzz_harness OBJECT EXCLUDE_FROM_ALL harness.cpp)
target_include_directories(tenon_fuzz_harness PUBLIC "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(tenon_fuzz_harness PUBLIC tenon_models tenon_memmap tenon_engine)
add_custom_target(fuzzers)

# Without TENON_FUZZ none is built, but clang-tidy has their compile commands.
foreach(source ${targets})
    cmake_path(GET source STEM name)
    add_executable(fuzz-${name} EXCLUDE_FROM_ALL ${source})
    target_link_libraries(fuzz-${name} PRIVATE tenon_fuzz_harness)
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers fuzz-${name})
endforeach()
# The fuzzer of Programs fills nested structs from flat lists.
target_compile_options(fuzz-program PRIVATE -Wno-missing-braces -Wno-missing-field-initializers)
if(NOT TENON_FUZZ)
    return()
endif()

# tenon_inspect is built without sanitizers.
get_target_property(inspect_sources tenon_inspect SOURCES)
list(TRANSFORM inspect_sources PREPEND "${PROJECT_SOURCE_DIR}/src/exec/")
target_sources(fuzz-system PRIVATE ${inspect_sources})

# No fuzzer runs the CPU's kernels, which take minutes to compile with the checks.
target_compile_options(tenon_simd_portable PRIVATE -O0 -g0 -fno-sanitize=all)

foreach(guided tenon_base tenon_engine tenon_abi tenon_models tenon_memmap fuzz-program fuzz-system)
    target_compile_options(${guided} PRIVATE -fsanitize=fuzzer-no-link)
endforeach()
