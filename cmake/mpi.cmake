# The module that makes other ranks' devices appear. It is not linked with MPI: the library loads the launcher's own.

option(TENON_MPI "Build the MPI module if Open MPI's headers are found" ON)
if(TENON_MPI AND PKG_CONFIG_FOUND AND NOT CMAKE_CROSSCOMPILING)
    pkg_check_modules(OPEN_MPI QUIET ompi-c>=4 libxxhash>=0.8)
endif()
if(NOT TENON_MPI OR NOT OPEN_MPI_FOUND)
    message(STATUS "Without TENON_MPI, Open MPI and xxHash, models run on one machine only")
    add_custom_target(tenon-mpi)
    set(TENON_HAS_MPI OFF)
    return()
endif()
set(TENON_HAS_MPI ON)

# Ranks work together if they were built from the same sources, for whatever processor.
file(GLOB_RECURSE shared_sources CONFIGURE_DEPENDS
    src/backends/* src/base/* src/device/* src/ir/* src/types/*)
set(digest_folder "${PROJECT_BINARY_DIR}/mpi")
file(CONFIGURE OUTPUT "${digest_folder}/sources.txt" CONTENT "${shared_sources}")
add_custom_command(OUTPUT "${digest_folder}/source_digest.cpp" DEPENDS ${shared_sources} VERBATIM
    COMMAND "${CMAKE_COMMAND}" "-DFOLDER=${digest_folder}" -P "${CMAKE_CURRENT_LIST_DIR}/source_digest.cmake")

tenon_sources(mpi_sources src/backends/mpi/module)
add_library(tenon-mpi MODULE ${mpi_sources} "${digest_folder}/source_digest.cpp")
target_include_directories(tenon-mpi SYSTEM PRIVATE ${OPEN_MPI_INCLUDE_DIRS})
target_compile_definitions(tenon-mpi PRIVATE OMPI_SKIP_MPICXX)
target_compile_options(tenon-mpi PRIVATE -fopenmp-simd)
target_link_libraries(tenon-mpi PRIVATE tenon_engine)
target_link_options(tenon-mpi PRIVATE "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map")
tenon_precompile(tenon-mpi)
