#pragma once

#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <vector>

namespace tenon::testing {

/// The seeds of a property test. TENON_SEEDS changes how many there are, and TENON_FIRST_SEED where they start.
inline std::vector<uint32_t> seeds(uint32_t usual_count) {
    const auto setting = [](const char* name, uint32_t usual) {
        const char* const text = std::getenv(name);
        return text != nullptr ? static_cast<uint32_t>(std::strtoul(text, nullptr, 10)) : usual;
    };
    std::vector<uint32_t> all(setting("TENON_SEEDS", usual_count));
    std::iota(all.begin(), all.end(), setting("TENON_FIRST_SEED", 0));
    return all;
}

}  // namespace tenon::testing
