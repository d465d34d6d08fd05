# Each file is a program: NAME.c or NAME.cpp gives bin/example-NAME. The C ones need only the library.

file(GLOB examples CONFIGURE_DEPENDS *.c *.cpp)
foreach(source ${examples})
    cmake_path(GET source STEM name)
    add_executable(example-${name} ${source})
    add_dependencies(products example-${name})
    if(source MATCHES "\\.c$")
        target_link_libraries(example-${name} PRIVATE ggml)
    else()
        target_link_libraries(example-${name} PRIVATE tenon_models)
    endif()
endforeach()
