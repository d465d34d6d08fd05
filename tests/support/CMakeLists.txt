add_library(tenon_test_support STATIC cases.cpp extreme_cases.cpp image_cases.cpp trial.cpp)
target_include_directories(tenon_test_support PUBLIC "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(tenon_test_support PUBLIC tenon_engine)

# Objects, because a linker would drop tests that nothing refers to from an archive.
add_library(tenon_device_suite OBJECT device_suite.cpp)
target_link_libraries(tenon_device_suite PUBLIC tenon_test_support GTest::gtest)

foreach(library tenon_test_support tenon_device_suite)
    target_compile_options(${library} PRIVATE -O1)
endforeach()
