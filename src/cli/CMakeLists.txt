find_package(CLI11 2.1 REQUIRED)

tenon_sources(cli_sources "${CMAKE_CURRENT_SOURCE_DIR}")
add_executable(tenon ${cli_sources})
target_link_libraries(tenon PRIVATE tenon_memmap tenon_models CLI11::CLI11)
tenon_optimise_lightly(${cli_sources})
tenon_precompile(tenon <filesystem>)
# An RPATH, unlike a RUNPATH, wins over an LD_LIBRARY_PATH that leads to llama.cpp's own ggml.
target_link_options(tenon PRIVATE "LINKER:--disable-new-dtags")

# Parsing a command line takes no time to run and, optimised, a long time to compile.
set_source_files_properties(options.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

# A script becomes a string literal. That happens on configuring, because clang-tidy runs without a build.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS launch/conda_environment.py)
file(READ launch/conda_environment.py script)
file(CONFIGURE OUTPUT conda_environment.inc CONTENT "R\"script(@script@)script\"\n" @ONLY)
target_include_directories(tenon PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")

add_subdirectory(../exec exec)
target_link_libraries(tenon PRIVATE tenon_inspect ${CMAKE_DL_LIBS})
add_dependencies(tenon tenon-exec ggml-base-any)
