# The last step of installing. It leaves a list of the files in the tree, for scripts/uninstall.sh: CMake's own list
# stays in the build folder, which may be gone by then, and covers only the latest prefix.

function(tenon_list_installed_files)
    get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
    set(list_name share/tenon/installed-files.txt)
    set(lines "")
    foreach(path IN LISTS CMAKE_INSTALL_MANIFEST_FILES)
        file(RELATIVE_PATH path "${prefix}" "${path}")
        string(APPEND lines "${path}\n")
    endforeach()
    file(WRITE "$ENV{DESTDIR}${prefix}/${list_name}" "${lines}${list_name}\n")
endfunction()

tenon_list_installed_files()
