# The Vulkan back end. It is built only where glslc and the headers are found; the loader is opened at run time.

set(vulkan_folder "${PROJECT_SOURCE_DIR}/src/backends/vulkan")
find_program(VULKAN_GLSLC glslc HINTS "$ENV{VULKAN_SDK}/bin" NO_CACHE)
find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_core.h HINTS "$ENV{VULKAN_SDK}/include" NO_CACHE)
if(NOT VULKAN_GLSLC OR NOT VULKAN_INCLUDE_DIR OR CMAKE_CROSSCOMPILING)
    message(STATUS "Without glslc and Vulkan's headers, the Vulkan back end is not built")
    target_sources(tenon_engine PRIVATE "${vulkan_folder}/absent.cpp")
    set(TENON_HAS_VULKAN OFF)
    return()
endif()
set(TENON_HAS_VULKAN ON)

set(TENON_MATRIX_GLSLC "" CACHE FILEPATH "A newer glslc, for the shader with cooperative matrices")
set(matrix_glslc "${VULKAN_GLSLC}")
if(EXISTS "${TENON_MATRIX_GLSLC}")
    set(matrix_glslc "${TENON_MATRIX_GLSLC}")
endif()
file(CONFIGURE OUTPUT vulkan/probe.comp
    CONTENT "#version 460\n#extension GL_KHR_cooperative_matrix : require\nvoid main() {}\n")
execute_process(COMMAND "${matrix_glslc}" --target-env=vulkan1.2 -S -o - "${PROJECT_BINARY_DIR}/vulkan/probe.comp"
    RESULT_VARIABLE lacks_matrices OUTPUT_QUIET ERROR_QUIET)

# shaders/NAME.comp becomes shaders::NAME of shaders.h.
file(GLOB shaders CONFIGURE_DEPENDS "${vulkan_folder}/shaders/*.comp")
set(definitions "")
foreach(shader ${shaders})
    cmake_path(GET shader STEM name)
    set(compiler "${VULKAN_GLSLC}")
    if(name STREQUAL product_matrices AND lacks_matrices)
        message(STATUS "This glslc has no cooperative matrices, so Vulkan will not use tensor cores: see docs/vulkan.md")
        string(APPEND definitions "const Shader ${name}{\"${name}\", {}};\n")
        continue()
    elseif(name STREQUAL product_matrices)
        set(compiler "${matrix_glslc}")
    endif()
    set(words "${PROJECT_BINARY_DIR}/vulkan/${name}.inc")
    add_custom_command(OUTPUT "${words}" DEPENDS "${shader}" DEPFILE "${words}.d" VERBATIM
        COMMAND "${compiler}" --target-env=vulkan1.2 -Werror -mfmt=num -MD -MF "${words}.d" "${shader}" -o "${words}")
    target_sources(tenon_engine PRIVATE "${words}")
    string(APPEND definitions "const uint32_t ${name}_words[] = {\n#include \"${name}.inc\"\n};\n"
        "const Shader ${name}{\"${name}\", ${name}_words};\n")
endforeach()
file(CONFIGURE OUTPUT vulkan/shaders.cpp @ONLY
    CONTENT "#include \"backends/vulkan/shaders.h\"\nnamespace tenon::vulkan::shaders {\n@definitions@}\n")

tenon_sources(vulkan_sources "${vulkan_folder}")
list(FILTER vulkan_sources EXCLUDE REGEX "/absent.cpp$")
target_sources(tenon_engine PRIVATE ${vulkan_sources} "${PROJECT_BINARY_DIR}/vulkan/shaders.cpp")
target_include_directories(tenon_engine SYSTEM PRIVATE "${VULKAN_INCLUDE_DIR}")
