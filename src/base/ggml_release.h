#pragma once

#include <compare>

namespace tenon {

/// A ggml version number. Shared by the library and by `tenon exec`, which tells it what the client was built for.
struct GgmlRelease {
    int major;
    int minor;
    int patch;

    auto operator<=>(const GgmlRelease&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
};

/// The release whose headers are in include/.
inline constexpr GgmlRelease native_ggml_release{0, 12, 0};

}  // namespace tenon
