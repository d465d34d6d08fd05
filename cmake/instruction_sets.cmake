# The CPU back end's inner loops are compiled once for each instruction set, and chosen at run time.

set(TENON_INSTRUCTION_SETS all CACHE STRING
    "The CPU kernels to build besides the portable ones: all, none or a list; or native, for this processor's alone")

set(wanted_sets portable ${TENON_INSTRUCTION_SETS})
if(TENON_INSTRUCTION_SETS STREQUAL native AND EXISTS /proc/cpuinfo)
    file(STRINGS /proc/cpuinfo cpu_flags REGEX "^(flags|Features)" LIMIT_COUNT 1)
    # A set and the flag that shows it, slowest first.
    foreach(pair avx2=avx2 avx_vnni=avx_vnni avx512=avx512bw avx512_vnni=avx512_vnni dotprod=asimddp i8mm=i8mm)
        string(REPLACE = ";" pair ${pair})
        list(POP_FRONT pair name)
        if("${cpu_flags} " MATCHES " ${pair} ")
            set(wanted_sets ${name})
        endif()
    endforeach()
endif()

tenon_sources(simd_sources src/backends/cpu/simd)
tenon_sources(bf16_sources src/backends/cpu/simd/bf16)
tenon_sources(zen_sources src/backends/cpu/simd/zen)
list(REMOVE_ITEM simd_sources ${bf16_sources} ${zen_sources})
list(APPEND bf16_sources "${PROJECT_SOURCE_DIR}/src/backends/cpu/simd/product.cpp")
list(APPEND zen_sources "${PROJECT_SOURCE_DIR}/src/backends/cpu/simd/product.cpp"
    "${PROJECT_SOURCE_DIR}/src/backends/cpu/simd/quantized_rows/signed_codebook.cpp")

function(tenon_kernel_table name sources)
    string(TOUPPER TENON_HAS_${name} presence)
    set_property(SOURCE src/backends/cpu/instruction_sets.cpp APPEND PROPERTY COMPILE_DEFINITIONS ${presence})
    add_library(tenon_simd_${name} OBJECT ${sources})
    target_include_directories(tenon_simd_${name} PRIVATE src)
    target_compile_definitions(tenon_simd_${name} PRIVATE TENON_ISA=${name} TENON_ISA_NAME="${name}")
    # Optimised in every build type, since only inlining keeps these instructions out of code that others share.
    target_compile_options(tenon_simd_${name} PRIVATE -O2 -fno-math-errno -fno-strict-aliasing ${ARGN})
    if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
        # GCC's own intrinsics leave unused elements undefined, and it warns about that.
        target_compile_options(tenon_simd_${name} PRIVATE -Wno-maybe-uninitialized -Wno-uninitialized)
    endif()
    target_sources(tenon_engine PRIVATE $<TARGET_OBJECTS:tenon_simd_${name}>)
endfunction()

function(tenon_instruction_set name)
    if("${wanted_sets}" MATCHES "(^|;)(${name}|all)(;|$)")
        tenon_kernel_table(${name} "${simd_sources}" ${ARGN})
        target_precompile_headers(tenon_simd_${name} PRIVATE <array> <optional> <span> <string_view> ${intrinsics})
    endif()
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set(intrinsics <immintrin.h>)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    set(intrinsics <arm_neon.h>)
endif()

tenon_instruction_set(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set(avx2_flags -mavx2 -mfma -mf16c -mbmi2 -mtune=skylake)
    tenon_instruction_set(avx2 ${avx2_flags})
    tenon_instruction_set(avx_vnni ${avx2_flags} -mavxvnni)
    set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
    tenon_instruction_set(avx512 ${avx512_flags})
    tenon_instruction_set(avx512_vnni ${avx512_flags} -mavx512vnni)
    if(TARGET tenon_simd_avx512_vnni)
        # This one has only the products of BF16 weights to itself.
        tenon_kernel_table(avx512_bf16 "${bf16_sources}" ${avx512_flags} -mavx512vnni -mavx512bf16)
        target_compile_definitions(tenon_simd_avx512_bf16 PRIVATE TENON_BASE_ISA=avx512_vnni)
        # And this one only some of quantised weights.
        tenon_kernel_table(avx512_zen "${zen_sources}" ${avx512_flags} -mavx512vnni -mavx512vbmi)
        target_compile_definitions(tenon_simd_avx512_zen PRIVATE TENON_BASE_ISA=avx512_bf16)
    endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    # Here the portable set is NEON already.
    tenon_instruction_set(dotprod -march=armv8.2-a+dotprod)
    tenon_instruction_set(i8mm -march=armv8.2-a+dotprod+i8mm)
endif()
