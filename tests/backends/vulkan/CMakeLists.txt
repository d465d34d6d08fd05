if(NOT TENON_HAS_VULKAN)
    return()
endif()

# The program runs whole, once for each subgroup size, because its tests share the shaders that lavapipe compiles.
add_executable(test_backends_vulkan device_test.cpp multipliers_test.cpp)
target_compile_options(test_backends_vulkan PRIVATE -O1)
target_link_libraries(test_backends_vulkan PRIVATE tenon_device_suite tenon_test_support GTest::gmock GTest::gtest_main)
set_target_properties(test_backends_vulkan PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")

file(GLOB lavapipe "/usr/share/vulkan/icd.d/lvp_icd*.json")
set(environment "VK_ICD_FILENAMES=${lavapipe}" TENON_VULKAN_SOFTWARE=1 TENON_VULKAN_VALIDATE=1
    # Nearly all the time goes to compiling, and code that was cached for one size must not serve another.
    GALLIVM_PERF=nopt MESA_SHADER_CACHE_DISABLE=true)
foreach(subgroup 4 8 32)
    math(EXPR bits "${subgroup} * 32")
    # Random products need the most pipelines, so at the other sizes each type has only fixed shapes.
    if(subgroup GREATER 4)
        set(filter "--gtest_filter=-*.Products/*:*.BatchedAndExpertProducts/*:*.Projections/*:*.LargeSums*:*.Extreme*:*.MoreWorkgroups*")
    endif()
    add_test(NAME Vulkan.SubgroupsOf${subgroup} COMMAND test_backends_vulkan ${filter})
    set_tests_properties(Vulkan.SubgroupsOf${subgroup} PROPERTIES
        COST ${bits} ENVIRONMENT "${environment};LP_NATIVE_VECTOR_WIDTH=${bits}")
endforeach()

add_test(NAME Vulkan.IntegerDots COMMAND test_backends_vulkan --gtest_filter=VulkanMultipliers.*)
set_tests_properties(Vulkan.IntegerDots PROPERTIES ENVIRONMENT "${environment};TENON_VULKAN_PRODUCTS=integers")
