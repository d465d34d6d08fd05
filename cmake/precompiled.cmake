# Most of the time that a small file takes to compile goes to the standard library's headers. Files still include what
# they use, so that the project also builds with CMAKE_DISABLE_PRECOMPILE_HEADERS.

set(common_headers <algorithm> <array> <atomic> <bit> <charconv> <chrono> <cmath> <cstring> <functional> <map> <memory>
    <mutex> <numeric> <optional> <set> <span> <stdexcept> <string> <unordered_map> <variant> <vector> <fmt/core.h>)

# Precompiles the common headers for `target`, and those that follow. It pays from about five files.
function(tenon_precompile target)
    target_precompile_headers(${target} PRIVATE ${common_headers} ${ARGN})
endfunction()
