#include "base/format.h"

// fmt's implementation is compiled here, once: the library needs no libfmt, and other files stay quick to build.
#include <fmt/format-inl.h>

// fmt declares these as instantiated elsewhere.
template auto fmt::detail::thousands_sep_impl<char>(locale_ref) -> thousands_sep_result<char>;
template auto fmt::detail::decimal_point_impl<char>(locale_ref) -> char;

namespace tenon {

std::string describe(Grouped count) {
    std::string digits = std::to_string(count.value);
    for (auto position = static_cast<std::ptrdiff_t>(digits.size()) - 3; position > 0; position -= 3) {
        digits.insert(static_cast<size_t>(position), 1, ',');
    }
    return digits;
}

}  // namespace tenon
