# The DSP's side of the Hexagon back end. It is built only where clang-19 and lld-19 are found.

find_program(HEXAGON_COMPILER clang++-19 NO_CACHE)
find_program(HEXAGON_LINKER ld.lld-19 NO_CACHE)
if(NOT HEXAGON_COMPILER OR NOT HEXAGON_LINKER)
    message(STATUS "Without clang-19 and lld-19, the Hexagon DSP's code is not built")
    set(TENON_HAS_HEXAGON OFF)
    return()
endif()
set(TENON_HAS_HEXAGON ON)

set(dsp_folder "${PROJECT_SOURCE_DIR}/src/backends/hexagon/dsp")
tenon_sources(dsp_sources "${dsp_folder}" src/backends/hexagon/wire)

# v66 is the oldest DSP that takes unsigned code, and the newest whose vectors Debian's qemu runs.
set(dsp_flags --target=hexagon-unknown-linux-musl -mv66 -mhvx -mhvx-length=128b -G0 -fPIC
    -ffreestanding -nostdlibinc -fno-exceptions -fno-rtti -fno-strict-aliasing -fvisibility=hidden
    "-I${PROJECT_SOURCE_DIR}/src" "-I${dsp_folder}/include")
set(clang_flags ${common_flags})
list(REMOVE_ITEM clang_flags -Wno-restrict)
# clang 19's software pipeliner loads from the wrong offset in loops that update a row in place.
list(APPEND clang_flags -mllvm -enable-pipeliner=false)

foreach(source ${dsp_sources})
    cmake_path(GET source STEM name)
    set(object "${PROJECT_BINARY_DIR}/hexagon/${name}.o")
    add_custom_command(OUTPUT "${object}" DEPENDS "${source}" DEPFILE "${object}.d" VERBATIM
        COMMAND "${HEXAGON_COMPILER}" -std=c++20 -O2 ${clang_flags} ${dsp_flags}
            -MD -MF "${object}.d" -c "${source}" -o "${object}")
    if(source MATCHES "/dsp/emulator/")
        list(APPEND emulator_objects "${object}")
    else()
        list(APPEND dsp_objects "${object}")
    endif()
endforeach()
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/hexagon")

# The emulator is the device's library, object for object, with a driver and a kernel linked in.
set(dsp_library "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libtenon_skel.so")
set(dsp_emulator "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/tenon-hexagon-emulator")
add_custom_command(OUTPUT "${dsp_library}" "${dsp_emulator}" DEPENDS ${dsp_objects} ${emulator_objects} VERBATIM
    COMMAND "${HEXAGON_LINKER}" -shared -Bsymbolic --hash-style=sysv ${dsp_objects} -o "${dsp_library}"
    COMMAND "${HEXAGON_LINKER}" -static ${dsp_objects} ${emulator_objects} -o "${dsp_emulator}")
add_custom_target(tenon_hexagon_dsp ALL DEPENDS "${dsp_library}" "${dsp_emulator}")
add_dependencies(ggml tenon_hexagon_dsp)

if(NOT PROJECT_IS_TOP_LEVEL)
    return()
endif()
add_custom_target(hexagon_dsp)
add_dependencies(hexagon_dsp tenon_hexagon_dsp)

# Never built. It puts the DSP's sources into compile_commands.json, for clang-tidy and editors.
list(FILTER dsp_sources EXCLUDE REGEX "/wire/")
add_library(hexagon_dsp_sources OBJECT EXCLUDE_FROM_ALL ${dsp_sources})
target_compile_options(hexagon_dsp_sources PRIVATE ${dsp_flags})
