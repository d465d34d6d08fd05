#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "base/error.h"

namespace tenon::models {

/// Thrown when `LocateOptions::cancelled` says so. What was downloaded is kept, and the next attempt resumes.
class Cancelled : public Error {
public:
    Cancelled() : Error("cancelled") {}
};

struct DownloadProgress {
    std::string file;
    uint64_t done = 0;   ///< bytes, with those of earlier attempts
    uint64_t total = 0;  ///< `done` reaches it exactly once for each file, when the file is complete
};

struct LocateOptions {
    /// False fetches only what the tokenizer needs.
    bool need_weights = true;
    /// Called at most a few times a second. Not called for files that are already cached.
    std::function<void(const DownloadProgress&)> progress{};
    /// Polled several times a second while waiting.
    std::function<bool()> cancelled{};
    /// Given a Hugging Face folder that so far has config.json and the tokenizer. It may throw, to spare the download
    /// of weights that could not be used.
    std::function<void(const std::string& folder)> before_weights{};
    /// Asks the hub for its newest commit even if the model is cached.
    bool update = false;
};

struct LocatedModel {
    enum class Kind { file, folder };

    Kind kind = Kind::file;
    /// For a split GGUF from the hub, the first part, with the others beside it. For a hub model the path includes the
    /// commit, so it changes when the model does.
    std::string path;
    /// "owner/name", or empty for a local model.
    std::string repository;
};

/// Turns a MODEL argument into something on disk, downloading if it must. `model` is a GGUF file, a Hugging Face
/// folder, `owner/name`, or `owner/name:Q4_K_M` for one quantisation in a GGUF repository.
LocatedModel locate_model(const std::string& model, const LocateOptions& options = {});

/// The folder for GGUF files converted from Hugging Face models, created if need be.
std::string converted_models_folder();

}  // namespace tenon::models
