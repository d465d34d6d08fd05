# The R package's shared object. It holds the whole library and hides it, so that another ggml can share the process.

find_program(RSCRIPT Rscript HINTS "$ENV{R_HOME}/bin" REQUIRED)
execute_process(
    COMMAND ${RSCRIPT} -e "cat(R.home('include'), system.file('include', package = 'cpp11', mustWork = TRUE), sep = ';')"
    OUTPUT_VARIABLE r_include_folders COMMAND_ERROR_IS_FATAL ANY)

# Written while configuring, so that clang-tidy finds it before anything is built.
cmake_path(GET CMAKE_CURRENT_SOURCE_DIR PARENT_PATH package)
execute_process(COMMAND ${RSCRIPT} tools/list_bindings.R WORKING_DIRECTORY ${package}
    OUTPUT_VARIABLE bindings COMMAND_ERROR_IS_FATAL ANY)
file(CONFIGURE OUTPUT functions.inc CONTENT "${bindings}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
    ${package}/R/functions.R ${package}/R/wrappers.R ${package}/tools/list_bindings.R)

tenon_sources(r_sources "${CMAKE_CURRENT_SOURCE_DIR}")
add_library(tenon_r MODULE ${r_sources})
tenon_serve_ggml(tenon_r ${ggml_release})
target_include_directories(tenon_r PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
# Last in the search, because cpp11 brings an older fmt.
list(TRANSFORM r_include_folders PREPEND -idirafter)
target_compile_options(tenon_r PRIVATE ${r_include_folders})
target_compile_definitions(tenon_r PRIVATE R_NO_REMAP STRICT_R_HEADERS)
tenon_precompile(tenon_r <filesystem>)
# It binds deprecated functions too, and has much code that is nowhere hot.
set_source_files_properties(call.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
    COMPILE_OPTIONS "-Wno-deprecated-declarations;-Wno-cast-function-type;-O1")
target_link_libraries(tenon_r PRIVATE tenon_models tenon_engine)
# --as-needed drops the shared libraries that tenon_models names. Threads and finalizers outlast dyn.unload().
target_link_options(tenon_r PRIVATE
    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,--as-needed,-z,nodelete")
set_target_properties(tenon_r PROPERTIES
    PREFIX "" OUTPUT_NAME tenon SKIP_BUILD_RPATH ON LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/r")
