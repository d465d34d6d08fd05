#pragma once

#include <cstdlib>
#include <string_view>

// The environment variables that change how Programs are compiled and run. They are read each time.
namespace tenon::runtime {

inline bool is_set(const char* variable) {
    const char* const value = std::getenv(variable);
    return value != nullptr && *value != '\0' && std::string_view(value) != "0";
}

enum class Checking { off, plans, values };

inline Checking checking() {
    const char* const value = std::getenv("TENON_CHECK");
    if (value == nullptr || !is_set("TENON_CHECK")) return Checking::off;
    return std::string_view(value) == "plans" ? Checking::plans : Checking::values;
}

}  // namespace tenon::runtime
