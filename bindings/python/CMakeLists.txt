# The Python package. Its module holds the whole library and hides it, so that another ggml can share the process.

set(Python_EXECUTABLE "${TENON_PYTHON}")
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

tenon_sources(python_sources "${CMAKE_CURRENT_SOURCE_DIR}/src")
nanobind_add_module(tenon_python NB_SUPPRESS_WARNINGS PROTECT_STACK ${python_sources})
# nanobind's own sources are not held to our warnings.
get_directory_property(targets BUILDSYSTEM_TARGETS)
list(FILTER targets INCLUDE REGEX "^nanobind")
target_compile_options(${targets} PRIVATE -w)
tenon_serve_ggml(tenon_python ${ggml_release})
target_link_libraries(tenon_python PRIVATE tenon_models tenon_memmap tenon_inspect tenon_engine)
# --as-needed drops the shared libraries that tenon_models names.
target_link_options(tenon_python PRIVATE
    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/src/exports.map,--as-needed")
set_target_properties(tenon_python PROPERTIES
    OUTPUT_NAME native SKIP_BUILD_RPATH ON LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

# A wheel holds no links, so libraries go in under their sonames.
set(in_wheel COMPONENT wheel EXCLUDE_FROM_ALL)
install(DIRECTORY tenon DESTINATION . ${in_wheel} PATTERN __pycache__ EXCLUDE)
install(TARGETS tenon DESTINATION tenon/bin ${in_wheel})
install(TARGETS tenon_python tenon-exec ggml-base-any DESTINATION tenon/lib ${in_wheel})
foreach(library ggml ggml-base)
    install(PROGRAMS $<TARGET_FILE:${library}> DESTINATION tenon/lib RENAME lib${library}.so.0 ${in_wheel})
endforeach()
add_custom_target(wheel_parts)
add_dependencies(wheel_parts tenon tenon_python tenon-exec ggml-base-any tenon-cuda tenon-mpi)
if(TENON_HAS_MPI)
    install(TARGETS tenon-mpi DESTINATION tenon/lib ${in_wheel})
endif()
if(TENON_HAS_CUDA)
    install(TARGETS tenon-cuda DESTINATION tenon/lib ${in_wheel})
endif()

if(TENON_TESTS)
    add_custom_target(python_package ALL VERBATIM
        COMMAND "${CMAKE_COMMAND}" -E rm -rf "${PROJECT_BINARY_DIR}/python"
        COMMAND "${CMAKE_COMMAND}" --install "${PROJECT_BINARY_DIR}" --component wheel --prefix "${PROJECT_BINARY_DIR}/python")
    add_dependencies(python_package wheel_parts)
endif()
