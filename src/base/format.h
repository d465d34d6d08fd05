#pragma once

#include <fmt/core.h>

#include <string>
#include <type_traits>
#include <utility>

namespace tenon {

namespace detail {

template <class T>
decltype(auto) printable(const T& value) {
    if constexpr (requires { describe(value); }) {
        return describe(value);
    } else {
        return (value);
    }
}

template <class T>
using Printable = std::remove_cvref_t<decltype(printable(std::declval<const T&>()))>;

template <class... Args>
std::string format_printable(fmt::string_view pattern, const Args&... args) {
    return fmt::vformat(pattern, fmt::make_format_args(args...));
}

}  // namespace detail

/// A pattern in fmt's syntax, checked against its arguments when compiled.
template <class... Args>
using Pattern = fmt::format_string<const detail::Printable<Args>&...>;

struct Formatter {
    template <class... Args>
    std::string operator()(Pattern<Args...> pattern, const Args&... args) const {
        return detail::format_printable(pattern, detail::printable(args)...);
    }
};

/// Like fmt::format, and also prints any type that has a `describe(value)` beside it. It is an object, because a
/// function would compete with std::format wherever an argument is a standard string.
inline constexpr Formatter format;

/// A count that prints with thousands separators: 52,428,800.
struct Grouped {
    unsigned long long value;
};
std::string describe(Grouped count);

}  // namespace tenon
