if(NOT TENON_HAS_VULKAN)
    return()
endif()

# The program runs whole, once for each subgroup size, because its tests share the shaders that lavapipe compiles.
add_executable(test_backends_vulkan device_test.cpp)
target_compile_options(test_backends_vulkan PRIVATE -O1)
target_link_libraries(test_backends_vulkan PRIVATE tenon_device_suite tenon_test_support GTest::gmock GTest::gtest_main)
set_target_properties(test_backends_vulkan PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")

file(GLOB lavapipe "/usr/share/vulkan/icd.d/lvp_icd*.json")
foreach(subgroup 4 8 32)
    math(EXPR bits "${subgroup} * 32")
    add_test(NAME Vulkan.SubgroupsOf${subgroup} COMMAND test_backends_vulkan)
    set_tests_properties(Vulkan.SubgroupsOf${subgroup} PROPERTIES COST 1000 ENVIRONMENT
        "VK_ICD_FILENAMES=${lavapipe};LP_NATIVE_VECTOR_WIDTH=${bits};TENON_VULKAN_SOFTWARE=1;TENON_VULKAN_VALIDATE=1")
endforeach()
