# The library: base, the engine above it, and ggml's C API on top.

tenon_sources(base_sources src/base)
add_library(tenon_base STATIC ${base_sources})
target_include_directories(tenon_base PUBLIC src)
target_include_directories(tenon_base SYSTEM PUBLIC ${FMT_INCLUDE_DIR})
target_link_libraries(tenon_base PUBLIC Threads::Threads)
tenon_precompile(tenon_base)
# With precompiled headers, GCC 12 warns of a bound in a branch of std::string's move that a long literal never takes.
set_source_files_properties(src/base/file_kind.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

tenon_sources(engine_sources
    src/types src/gguf src/ir src/memplan src/device src/compile src/backends src/runtime)
list(FILTER engine_sources EXCLUDE REGEX "/backends/(cpu/simd|cuda/module|hexagon/dsp|vulkan)/")
add_library(tenon_engine STATIC ${engine_sources})
target_link_libraries(tenon_engine PUBLIC tenon_base ${CMAKE_DL_LIBS})
tenon_precompile(tenon_engine)
include(cmake/instruction_sets.cmake)

# All the code is in libggml-base, so that there is one registry and one error state. The other two
# exist because clients name them, and bring libggml-base in.
tenon_sources(abi_sources src/abi)
add_library(ggml-base SHARED ${abi_sources})
target_include_directories(ggml-base PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_compile_definitions(ggml-base PRIVATE TENON_VERSION="${PROJECT_VERSION}")
target_link_libraries(ggml-base PRIVATE tenon_engine)
tenon_precompile(ggml-base)
target_link_options(ggml-base PRIVATE
    "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map" "LINKER:-Bsymbolic-functions")

file(CONFIGURE OUTPUT forward.c CONTENT "typedef int tenon_forwarding_library;\n")
foreach(library ggml ggml-cpu)
    add_library(${library} SHARED "${PROJECT_BINARY_DIR}/forward.c")
    target_link_options(${library} PRIVATE "LINKER:--no-as-needed")
    target_link_libraries(${library} PUBLIC ggml-base)
endforeach()

# The version is that of the ggml release whose ABI these libraries have.
set(ggml_release 0.12.0)
set_target_properties(ggml-base ggml ggml-cpu PROPERTIES VERSION ${ggml_release} SOVERSION 0)
