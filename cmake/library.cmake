# The library: base, the engine above it, and ggml's C API on top.

tenon_sources(base_sources src/base)
list(FILTER base_sources EXCLUDE REGEX "/base/topology/")
add_library(tenon_base STATIC ${base_sources})
target_include_directories(tenon_base PUBLIC src)
target_include_directories(tenon_base SYSTEM PUBLIC ${FMT_INCLUDE_DIR})
target_link_libraries(tenon_base PUBLIC Threads::Threads)
tenon_precompile(tenon_base)
# With precompiled headers, GCC 12 warns of a bound in a branch of std::string's move that a long literal never takes.
set_source_files_properties(src/base/file_kind.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND AND NOT CMAKE_CROSSCOMPILING)
    pkg_check_modules(HWLOC QUIET IMPORTED_TARGET hwloc>=2.5)
endif()
if(HWLOC_FOUND)
    target_sources(tenon_base PRIVATE src/base/topology/hwloc.cpp)
    target_link_libraries(tenon_base PRIVATE PkgConfig::HWLOC)
else()
    message(STATUS "Without hwloc, every CPU counts as a core and threads are left to the system")
    target_sources(tenon_base PRIVATE src/base/topology/absent.cpp)
endif()

tenon_sources(engine_sources
    src/types src/gguf src/ir src/memplan src/device src/compile src/backends src/runtime)
list(FILTER engine_sources EXCLUDE REGEX "/backends/(cpu/simd|cuda/module|mpi/module|hexagon/dsp|vulkan)/")
add_library(tenon_engine STATIC ${engine_sources})
target_link_libraries(tenon_engine PUBLIC tenon_base ${CMAKE_DL_LIBS})
tenon_precompile(tenon_engine)
include(cmake/instruction_sets.cmake)

# ggml's C API. It is compiled once, and learns when it is loaded which release it serves.
tenon_sources(abi_sources src/abi)
list(FILTER abi_sources EXCLUDE REGEX "/default_client.cpp$")
add_library(tenon_abi OBJECT ${abi_sources})
target_include_directories(tenon_abi PUBLIC include)
target_compile_definitions(tenon_abi PRIVATE TENON_VERSION="${PROJECT_VERSION}")
target_link_libraries(tenon_abi PUBLIC tenon_engine)
tenon_precompile(tenon_abi)

# Puts the whole library into `target`, to serve ggml `release` unless `tenon exec` says otherwise.
function(tenon_serve_ggml target release)
    string(REPLACE "." "," numbers ${release})
    target_sources(${target} PRIVATE "${PROJECT_SOURCE_DIR}/src/abi/default_client.cpp")
    target_compile_definitions(${target} PRIVATE "TENON_GGML_RELEASE=${numbers}")
    target_link_libraries(${target} PRIVATE tenon_abi)
endfunction()

# -Bsymbolic, because copies that serve different releases can meet in a process.
function(tenon_base_library target kind release)
    add_library(${target} ${kind})
    tenon_serve_ggml(${target} ${release})
    target_link_options(${target} PRIVATE
        "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map" "LINKER:-Bsymbolic")
endfunction()

# All the code is in libggml-base, so that there is one registry and one error state. The other two exist because
# clients name them, and bring libggml-base in.
file(CONFIGURE OUTPUT forward.c CONTENT "typedef int tenon_forwarding_library;\n")
function(tenon_ggml_libraries suffix release)
    tenon_base_library(ggml-base${suffix} SHARED ${release})
    foreach(library ggml ggml-cpu)
        add_library(${library}${suffix} SHARED "${PROJECT_BINARY_DIR}/forward.c")
        target_link_options(${library}${suffix} PRIVATE "LINKER:--no-as-needed")
        target_link_libraries(${library}${suffix} PUBLIC ggml-base${suffix})
    endforeach()
endfunction()

# The release whose headers are in include/, and which programs link with.
set(ggml_release 0.12.0)
tenon_ggml_libraries("" ${ggml_release})
target_include_directories(ggml-base PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
set_target_properties(ggml-base ggml ggml-cpu PROPERTIES VERSION ${ggml_release} SOVERSION 0)

# For programs that were built with ggml 1's own headers. No link without a number leads to these.
tenon_ggml_libraries(-1 1.0.0)
foreach(library ggml-base ggml ggml-cpu)
    set_target_properties(${library}-1 PROPERTIES OUTPUT_NAME ${library} SUFFIX .so.1)
endforeach()
set(ggml_1_libraries ggml-base-1 ggml-1 ggml-cpu-1)
