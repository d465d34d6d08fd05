# The CUDA back end's module. Only the kernels go through nvcc, by a plain command: enabling CMake's CUDA language
# would make every first configuration wait for test compilations.

option(TENON_CUDA "Build the CUDA back end if nvcc is found" ON)
# Code for one architecture also runs on later ones with the same major number, as 80 does on 86 and 89, but not on a
# Jetson's. The driver compiles the nearest earlier PTX for a GPU that has no code.
set(usual_architectures 75 80 90)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    list(INSERT usual_architectures 2 87)
endif()
set(TENON_CUDA_ARCHITECTURES "${usual_architectures}" CACHE STRING "GPUs to compile for; each also gives PTX for later ones")

set(cuda_kernels "${PROJECT_SOURCE_DIR}/src/backends/cuda/module/ops.cu")
tenon_sources(cuda_host_sources src/backends/cuda/module)

if(TENON_CUDA AND NOT CMAKE_CROSSCOMPILING)
    find_package(CUDAToolkit 12 QUIET)
endif()
if(NOT CUDAToolkit_FOUND OR NOT EXISTS "${CUDAToolkit_NVCC_EXECUTABLE}" OR NOT TARGET CUDA::cublas)
    message(STATUS "Without TENON_CUDA, nvcc 12 or newer, and cuBLAS, the CUDA back end is not built")
    add_custom_target(tenon-cuda)
    set(TENON_HAS_CUDA OFF)
    return()
endif()
set(TENON_HAS_CUDA ON)

# As on the host, kernels ask for fused multiply-adds by name.
set(nvcc_flags -std=c++20 -O2 --fmad=false --expt-relaxed-constexpr --threads=0 -ccbin "${CMAKE_CXX_COMPILER}"
    -Xcompiler=-fPIC,-fvisibility=hidden,-ffp-contract=off "-I${PROJECT_SOURCE_DIR}/src")
foreach(architecture ${TENON_CUDA_ARCHITECTURES})
    foreach(code sm compute)
        list(APPEND nvcc_flags "-gencode=arch=compute_${architecture},code=${code}_${architecture}")
    endforeach()
endforeach()
if(TENON_WERROR)
    list(APPEND nvcc_flags --Werror=all-warnings)
endif()

set(cuda_object "${PROJECT_BINARY_DIR}/cuda_kernels.o")
add_custom_command(OUTPUT "${cuda_object}" DEPENDS "${cuda_kernels}" DEPFILE "${cuda_object}.d" VERBATIM
    COMMAND "${CUDAToolkit_NVCC_EXECUTABLE}" ${nvcc_flags} -MD -MF "${cuda_object}.d" -c "${cuda_kernels}"
        -o "${cuda_object}")

add_library(tenon-cuda MODULE ${cuda_host_sources} "${cuda_object}")
target_link_libraries(tenon-cuda PRIVATE tenon_engine CUDA::cudart_static ${CMAKE_DL_LIBS})
# cuBLAS is opened at run time, and looked for where the build found it too.
set_target_properties(tenon-cuda PROPERTIES INSTALL_RPATH "${CUDAToolkit_LIBRARY_DIR}")
target_link_options(tenon-cuda PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map" "LINKER:-z,defs")
# clang-tidy reads these sources as the tests build them, which needs no toolkit.
set_target_properties(tenon-cuda PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
