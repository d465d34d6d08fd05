# What `tenon exec` puts in the place of a client's libraries. It has no soname, so that the loader never takes it for
# another client's.
tenon_base_library(ggml-base-any MODULE ${ggml_release})

# libtenon-exec.so is loaded into every process under `tenon exec`, before the process's own libraries.
# It therefore needs nothing but the C library: no sanitizer, and no shared C++ runtime.
add_compile_options(-fno-sanitize=all -fno-exceptions)

add_library(tenon_inspect STATIC advice.cpp elf_file.cpp environment.cpp inspect.cpp installation.cpp stand_in.cpp)
target_include_directories(tenon_inspect PUBLIC "${PROJECT_SOURCE_DIR}/src" "${PROJECT_SOURCE_DIR}/include")

add_library(tenon-exec MODULE audit.cpp preload.cpp)
target_link_libraries(tenon-exec PRIVATE tenon_inspect ${CMAKE_DL_LIBS})
target_link_options(tenon-exec PRIVATE -fno-sanitize=all -static-libstdc++ -static-libgcc
    "LINKER:--exclude-libs,ALL,--gc-sections")
