cmake_minimum_required(VERSION 3.21)
project(tenon VERSION 0.1.0 LANGUAGES C CXX)

option(TENON_TOOLS "Build the tenon command and the examples, not only the libraries" ${PROJECT_IS_TOP_LEVEL})
option(TENON_INSTALL "Have rules for installing" ${PROJECT_IS_TOP_LEVEL})
option(TENON_TESTS "Build the tests" OFF)
option(TENON_R "Build the shared object of the R package" OFF)
set(TENON_R_PACKAGE bindings/r CACHE STRING "The R package's folder, from this one")
option(TENON_WERROR "Treat warnings as errors" OFF)
set(TENON_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

include(cmake/settings.cmake)
include(cmake/library.cmake)
include(cmake/cuda.cmake)
include(cmake/hexagon.cmake)
include(cmake/vulkan.cmake)
include(cmake/public_targets.cmake)

if(TENON_TOOLS OR TENON_R)
    add_subdirectory(src/models)
endif()

if(TENON_R)
    add_subdirectory(${TENON_R_PACKAGE}/src r)
endif()

if(TENON_TOOLS)
    add_subdirectory(src/memmap)
    add_subdirectory(src/cli)
endif()

if(PROJECT_IS_TOP_LEVEL)
    # What plain `make` builds, even in a folder that was configured for the tests.
    add_custom_target(products)
    add_dependencies(products ggml ggml-cpu)
    if(TENON_TOOLS)
        add_subdirectory(examples)
        add_dependencies(products tenon)
    endif()
endif()

if(TENON_INSTALL)
    include(cmake/install.cmake)
endif()

if(TENON_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
