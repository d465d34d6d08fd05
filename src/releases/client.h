#pragma once

#include <compare>

// What `tenon exec` finds out about a program, and tells the library.
namespace tenon::releases {

struct Version {
    int major;
    int minor;
    int patch;

    auto operator<=>(const Version&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
};

/// What a program was built for.
struct Client {
    Version version;
    /// How many rows of the table apply: those up to its version, and for a build between two releases maybe more.
    int rows;
    /// GGML_MAX_NAME, which moves the fields after a tensor's name.
    int max_name;

    bool operator==(const Client&) const = default;
};

inline constexpr int usual_max_name = 64;
inline constexpr int long_max_name = 128;

/// The library's exported Client.
inline constexpr char client_symbol[] = "tenon_client";

}  // namespace tenon::releases
