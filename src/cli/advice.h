#pragma once

#include <string>

#include "models/unsupported.h"

// What to run instead, when Tenon's own model code does not know a model.
namespace tenon::cli {

/// Throws the error with a command added. For a GGUF file that is `for_gguf`, or by default `tenon chat`.
[[noreturn]] void fail_with_advice(const models::Unsupported& error, const std::string& model,
                                   const std::string& for_gguf = "");

/// Returns what `work` does with the MODEL argument.
template <class Work>
auto advising(const std::string& model, Work work) {
    try {
        return work();
    } catch (const models::Unsupported& error) {
        fail_with_advice(error, model);
    }
}

}  // namespace tenon::cli
