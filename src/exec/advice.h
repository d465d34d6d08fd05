#pragma once

#include <string_view>

namespace tenon::exec {

/// How to get a build of a program that Tenon serves. Each is a sentence that ends a refusal.
struct Advice {
    /// A part of the path of one of the program's files.
    std::string_view sign;
    const char* with_served_release;
    const char* with_shared_ggml;
};

/// `other_path` is looked at if `path` is of no program that is known.
Advice advice_for(std::string_view path, std::string_view other_path = {});

}  // namespace tenon::exec
