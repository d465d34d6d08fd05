add_library(cdsprpc MODULE stand_in.cpp)
target_link_libraries(cdsprpc PRIVATE tenon_engine)
target_compile_definitions(cdsprpc PRIVATE EMULATOR="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/tenon-hexagon-emulator")
set_target_properties(cdsprpc PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/fastrpc")
