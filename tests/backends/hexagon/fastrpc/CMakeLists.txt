foreach(name fastrpc old_fastrpc)
    add_library(${name} MODULE stand_in.cpp)
    target_link_libraries(${name} PRIVATE tenon_engine)
    target_compile_definitions(${name} PRIVATE EMULATOR="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/tenon-hexagon-emulator")
    set_target_properties(${name} PROPERTIES
        OUTPUT_NAME cdsprpc LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/${name}")
endforeach()
target_compile_definitions(old_fastrpc PRIVATE OLD_LIBRARY)
