# Memory maps: exported allocations in; a summary, a picture or a page out.

find_package(nlohmann_json 3.9 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)

# Sets `variable` to the given files of the page, one after another.
function(tenon_read_page_files variable)
    set(all "")
    foreach(name ${ARGN})
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${name})
        file(READ page/${name} text)
        string(APPEND all "${text}")
    endforeach()
    set(${variable} "${all}" PARENT_SCOPE)
endfunction()

# The page becomes one string literal. That happens on configuring, because clang-tidy runs without a build.
tenon_read_page_files(STYLE page.css)
tenon_read_page_files(SCRIPT data.js words.js painter.js zoom.js card.js overview.js page.js)
tenon_read_page_files(page page.html)
string(CONFIGURE "${page}" page @ONLY)
file(CONFIGURE OUTPUT page.inc CONTENT "R\"page(@page@)page\"\n" @ONLY)

tenon_sources(memmap_sources "${CMAKE_CURRENT_SOURCE_DIR}")
add_library(tenon_memmap STATIC ${memmap_sources})
target_include_directories(tenon_memmap PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(tenon_memmap PUBLIC tenon_base PRIVATE PkgConfig::UTF8PROC nlohmann_json::nlohmann_json)
tenon_optimise_lightly(${memmap_sources})
tenon_precompile(tenon_memmap <filesystem>)
