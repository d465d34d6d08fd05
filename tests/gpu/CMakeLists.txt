# For `make gpu-bundle`. CTest does not run them, since they need a GPU.
if(NOT TENON_TOOLS)
    return()
endif()

add_executable(gpu_ops ops_test.cpp)
target_link_libraries(gpu_ops PRIVATE tenon_device_suite GTest::gtest_main)

find_package(nlohmann_json REQUIRED)
add_executable(gpu_tool tool.cpp random_model.cpp)
target_include_directories(gpu_tool PRIVATE "${PROJECT_SOURCE_DIR}/src" "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(gpu_tool PRIVATE ggml nlohmann_json::nlohmann_json)
target_link_options(gpu_tool PRIVATE "LINKER:--disable-new-dtags")
set_target_properties(gpu_tool PROPERTIES INSTALL_RPATH "$ORIGIN/../lib" BUILD_WITH_INSTALL_RPATH ON)

foreach(program gpu_ops gpu_tool)
    target_compile_options(${program} PRIVATE -O1)
    set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
endforeach()
