#include "base/beside_library.h"

#include <cstdint>
#include <fstream>

namespace tenon {

// Under `tenon exec`, dladdr would name the library that this one replaces.
std::string beside_library(const char* name) {
    const auto own = reinterpret_cast<uintptr_t>(&beside_library);
    std::ifstream maps("/proc/self/maps");
    uintptr_t first = 0;
    uintptr_t limit = 0;
    char dash = 0;
    for (std::string rest; std::getline(maps >> std::hex >> first >> dash >> limit, rest);) {
        // A copy that `tenon exec` made in memory has the original's path for a name.
        const size_t copied = rest.find("/memfd:/");
        const size_t start = rest.find('/', copied != std::string::npos ? copied + 1 : 0);
        if (first <= own && own < limit && start != std::string::npos) {
            return rest.substr(start, rest.rfind('/') + 1 - start) + name;
        }
    }
    return name;
}

}  // namespace tenon
