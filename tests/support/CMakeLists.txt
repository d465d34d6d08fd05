add_library(tenon_test_support STATIC trial.cpp)
target_include_directories(tenon_test_support PUBLIC "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(tenon_test_support PUBLIC tenon_engine)
