# The names by which a project that includes this one links it. The installed packages have the same ones.

set(ggml_backends ggml-cpu)
foreach(backend cuda hexagon vulkan)
    string(TOUPPER ${backend} name)
    if(TENON_HAS_${name})
        list(APPEND ggml_backends ggml-${backend})
    endif()
endforeach()

add_library(tenon::tenon ALIAS ggml)
add_library(ggml::ggml ALIAS ggml)
add_library(ggml::ggml-base ALIAS ggml-base)
# One library has all the back ends.
foreach(name all ${ggml_backends})
    add_library(ggml::${name} ALIAS ggml-cpu)
endforeach()
