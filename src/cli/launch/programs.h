#pragma once

#include <string>

namespace tenon::cli {

struct Program {
    std::string path;
    /// Whether llama.cpp, on Tenon, lists a GPU. With its own back ends it may have one that Tenon's do not.
    bool sees_gpu = false;
};

/// A program of llama.cpp's or whisper.cpp's: the one on the PATH if Tenon serves it, and else that of a pinned build,
/// which is installed into the cache on first use.
Program find_program(const std::string& name);

}  // namespace tenon::cli
