# Compiler settings and helpers shared by every target.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
if(PROJECT_IS_TOP_LEVEL)
    set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

# The hot loops are vectorised by hand, so -O3 would only lengthen the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
# Those who name no build type do not expect a slow library. Their own flags come later, and win.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    string(PREPEND CMAKE_CXX_FLAGS "${CMAKE_CXX_FLAGS_RELEASE} ")
endif()

# Contraction would make results depend on the compiler; kernels ask for fused multiply-adds by name.
set(common_flags -Wall -Wextra -Wshadow -ffp-contract=off)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    # GCC 12 warns about its own std::string concatenation.
    list(APPEND common_flags -Wno-restrict)
elseif(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
    # Clang 19 warns about std::stable_sort in GCC 12's library.
    list(APPEND common_flags -Wno-deprecated-declarations)
endif()
if(TENON_WERROR)
    list(APPEND common_flags -Werror)
endif()
add_compile_options(${common_flags})
if(TENON_SANITIZE)
    add_compile_options(-g1 -fsanitize=${TENON_SANITIZE} -fno-sanitize-recover=all)
    add_link_options(-fsanitize=${TENON_SANITIZE})
endif()

find_package(Threads REQUIRED)
# Here and elsewhere, NO_CACHE keeps such a general name from a project that includes this one.
find_path(FMT_INCLUDE_DIR fmt/core.h REQUIRED NO_CACHE)

# For sources in which no time is spent, and which take a third longer to compile at -O2.
function(tenon_optimise_lightly)
    set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
endfunction()

# Sets `variable` to the C++ sources in the given folders and below.
function(tenon_sources variable)
    list(TRANSFORM ARGN APPEND "/*.cpp" OUTPUT_VARIABLE patterns)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
    set(${variable} ${sources} PARENT_SCOPE)
endfunction()
