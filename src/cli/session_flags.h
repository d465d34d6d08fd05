#pragma once

#include "cli/options.h"
#include "models/placement.h"
#include "models/session_options.h"

namespace tenon::cli {

/// The flags, besides the context, that decide what memory a model takes. They have llama.cpp's names.
class SessionFlags {
public:
    void declare(Options& options);

    /// Throws if there is no such device.
    models::Placement placement() const;
    models::SessionOptions session_options() const;

private:
    int64_t batch_ = 0;
    int64_t micro_batch_ = 0;
    std::string flash_attention_ = "auto";
    std::string cache_type_ = "f16";
    std::string key_type_;
    std::string value_type_;
    std::optional<std::string> device_;
    std::optional<std::string> layers_;
};

}  // namespace tenon::cli
