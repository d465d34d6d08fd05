# Each file in targets/ is a libFuzzer program, fuzz-NAME. run.py runs them, and test_corpora.py replays what they
# have learnt.

option(TENON_FUZZ "Build the fuzzers with coverage, which takes Clang" OFF)
if(NOT TENON_TOOLS)
    return()
endif()

tenon_sources(targets targets)
add_library(tenon_fuzz_harness OBJECT EXCLUDE_FROM_ALL harness.cpp)
target_include_directories(tenon_fuzz_harness PUBLIC "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(tenon_fuzz_harness PUBLIC tenon_models tenon_memmap tenon_engine)
add_custom_target(fuzzers)

if(TENON_FUZZ)
    set(libfuzzer -fsanitize=fuzzer)
else()
    # The ordinary build's fuzzers only replay inputs. With the sanitizer's allocator they still see leaks, bad frees,
    # and overruns in the C library's functions.
    execute_process(COMMAND clang++-19 -print-file-name=libclang_rt.fuzzer-${CMAKE_SYSTEM_PROCESSOR}.a
        OUTPUT_VARIABLE archive OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    # The end of the search, so that only libFuzzer's header comes from there.
    cmake_path(GET archive PARENT_PATH runtimes)
    target_compile_options(tenon_fuzz_harness INTERFACE "-idirafter${runtimes}/../../include")
    set(libfuzzer "${archive}" -fsanitize=address)
    if(EXISTS "${archive}")
        set_target_properties(fuzzers PROPERTIES EXCLUDE_FROM_ALL OFF)
    endif()
endif()

foreach(source ${targets})
    cmake_path(GET source STEM name)
    add_executable(fuzz-${name} EXCLUDE_FROM_ALL ${source})
    target_link_libraries(fuzz-${name} PRIVATE tenon_fuzz_harness ${libfuzzer})
    add_dependencies(fuzzers fuzz-${name})
endforeach()
# The fuzzer of Programs fills nested structs from flat lists.
target_compile_options(fuzz-program PRIVATE -Wno-missing-braces -Wno-missing-field-initializers)
if(NOT TENON_FUZZ)
    target_link_libraries(fuzz-system PRIVATE tenon_inspect)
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
