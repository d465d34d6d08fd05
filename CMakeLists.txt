cmake_minimum_required(VERSION 3.21)
project(tenon VERSION 0.1.0 LANGUAGES C CXX)

option(TENON_TESTS "Build the tests" OFF)
option(TENON_WERROR "Treat warnings as errors" OFF)
set(TENON_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

include(cmake/settings.cmake)
include(cmake/library.cmake)

foreach(part src/models src/cli examples bench)
    if(EXISTS "${PROJECT_SOURCE_DIR}/${part}/CMakeLists.txt")
        add_subdirectory(${part})
    endif()
endforeach()

if(TENON_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
