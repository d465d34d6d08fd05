# Gives the target tenon::tenon.

# Where /lib is a link to /usr/lib, the relative paths hold only from the real folder.
get_filename_component(_tenon_folder "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
include("${_tenon_folder}/tenon-targets.cmake")
unset(_tenon_folder)
