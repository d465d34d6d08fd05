# The installed tree. Whatever has one of ggml's names lies in a folder of Tenon's own, where no compiler, loader or
# build tool looks unless it is told to. Each part finds the others by a relative path, so the tree can be moved.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(library_folder "${CMAKE_INSTALL_LIBDIR}/tenon")
set(header_folder "${CMAKE_INSTALL_INCLUDEDIR}/tenon")
set(document_folder "${CMAKE_INSTALL_DATAROOTDIR}/doc/tenon")
set(templates "${CMAKE_CURRENT_LIST_DIR}/installed")
set(generated "${PROJECT_BINARY_DIR}/installed")

# Sets `variable` to the way from one installed folder to another.
function(tenon_installed_path variable from to)
    cmake_path(ABSOLUTE_PATH from BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}")
    cmake_path(ABSOLUTE_PATH to BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}")
    file(RELATIVE_PATH path "${from}" "${to}")
    set(${variable} "${path}" PARENT_SCOPE)
endfunction()

# Links `target` with the search path that it keeps when installed. Were CMake to rewrite the path, it would pad the
# one in the build folder with empty entries, which make the loader take libraries from the working folder.
function(tenon_search_path target)
    set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH ${ARGN})
    set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
endfunction()

# Libraries. libggml-base looks for the modules in its own folder.
tenon_search_path(ggml-base)
tenon_search_path(ggml "$ORIGIN")
tenon_search_path(ggml-cpu "$ORIGIN")
set_target_properties(ggml PROPERTIES EXPORT_NAME tenon)
install(TARGETS ggml-base ggml ggml-cpu EXPORT tenon
    LIBRARY DESTINATION "${library_folder}" INCLUDES DESTINATION "${header_folder}")
foreach(library ${ggml_1_libraries})
    tenon_search_path(${library} "$ORIGIN")
endforeach()
install(TARGETS ${ggml_1_libraries} LIBRARY DESTINATION "${library_folder}")
if(TENON_HAS_CUDA)
    tenon_search_path(tenon-cuda)
    install(TARGETS tenon-cuda LIBRARY DESTINATION "${library_folder}")
endif()
if(TENON_HAS_MPI)
    tenon_search_path(tenon-mpi)
    install(TARGETS tenon-mpi LIBRARY DESTINATION "${library_folder}")
endif()
if(TENON_HAS_HEXAGON)
    install(FILES "${dsp_library}" DESTINATION "${library_folder}")
    install(PROGRAMS "${dsp_emulator}" DESTINATION "${library_folder}")
endif()
install(DIRECTORY include/ DESTINATION "${header_folder}" FILES_MATCHING PATTERN "*.h")

# The command must run in the build folder too, so it has one more entry until it is installed.
if(TENON_TOOLS)
    tenon_installed_path(to_libraries "${CMAKE_INSTALL_BINDIR}" "${library_folder}")
    tenon_search_path(tenon "$ORIGIN/../lib" "$ORIGIN/${to_libraries}")
    tenon_search_path(tenon-exec)
    tenon_search_path(ggml-base-any)
    install(TARGETS tenon tenon-exec ggml-base-any
        RUNTIME DESTINATION "${CMAKE_INSTALL_BINDIR}" LIBRARY DESTINATION "${library_folder}")
    install(CODE "
        get_filename_component(folder \"${CMAKE_INSTALL_BINDIR}\" ABSOLUTE BASE_DIR \"\${CMAKE_INSTALL_PREFIX}/\")
        file(RPATH_CHANGE FILE \"\$ENV{DESTDIR}\${folder}/tenon\"
            OLD_RPATH [[$ORIGIN/../lib:$ORIGIN/${to_libraries}]] NEW_RPATH [[$ORIGIN/${to_libraries}]])")
endif()

# CMake packages. With the prefix on its search path, CMake looks in this folder only for a package named tenon.
set(package_folder "${library_folder}/cmake")
install(EXPORT tenon NAMESPACE tenon:: FILE tenon-targets.cmake DESTINATION "${package_folder}")
tenon_installed_path(to_headers "${package_folder}" "${header_folder}")
configure_file("${templates}/ggml-config.cmake.in" "${generated}/ggml-config.cmake" @ONLY)
write_basic_package_version_file("${generated}/tenon-config-version.cmake" COMPATIBILITY SameMinorVersion)
write_basic_package_version_file("${generated}/ggml-config-version.cmake"
    VERSION ${ggml_release} COMPATIBILITY SameMajorVersion)
install(FILES "${templates}/tenon-config.cmake" "${generated}/tenon-config-version.cmake"
    "${generated}/ggml-config.cmake" "${generated}/ggml-config-version.cmake" DESTINATION "${package_folder}")

function(tenon_install_pkg_config name version folder)
    tenon_installed_path(to_libraries "${folder}" "${library_folder}")
    tenon_installed_path(to_headers "${folder}" "${header_folder}")
    configure_file("${templates}/library.pc.in" "${generated}/${name}.pc" @ONLY)
    install(FILES "${generated}/${name}.pc" DESTINATION "${folder}")
endfunction()
tenon_install_pkg_config(tenon ${PROJECT_VERSION} "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
tenon_install_pkg_config(ggml ${ggml_release} "${library_folder}/pkgconfig")

install(FILES LICENSE DESTINATION "${document_folder}")
if(PROJECT_IS_TOP_LEVEL)
    install(FILES README.md DESTINATION "${document_folder}")
    install(DIRECTORY docs examples DESTINATION "${document_folder}" PATTERN CMakeLists.txt EXCLUDE)
    install(SCRIPT "${CMAKE_CURRENT_LIST_DIR}/list_installed_files.cmake")
endif()
