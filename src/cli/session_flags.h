#pragma once

#include "cli/options.h"
#include "cli/terminal.h"
#include "models/session_options.h"
#include "models/weights.h"

namespace tenon::cli {

/// The flags, besides the context, that decide what memory a model takes. They have llama.cpp's names.
class SessionFlags {
public:
    void declare(Options& options);

    /// Throws if there is no such device.
    models::Placement placement() const;
    /// Unless -ngl gave a number, leaves on the CPU the layers that the GPUs have no room for, and says so.
    void fit(models::Placement& placement, const models::ModelFile& file, const models::SessionOptions& options) const;
    models::SessionOptions session_options() const;

private:
    int64_t batch_ = 0;
    int64_t micro_batch_ = 0;
    int64_t drafted_ = 31;
    std::string flash_attention_ = "auto";
    std::string cache_type_ = "f16";
    std::string key_type_;
    std::string value_type_;
    std::optional<std::string> device_;
    std::optional<std::string> layers_;
    std::string split_mode_ = "layer";
    std::optional<std::string> shares_;
    int64_t main_gpu_ = 0;
};

/// Shows the upload of the weights, and ends it on Ctrl-C.
models::UploadProgress show_upload(ProgressLine& line);

}  // namespace tenon::cli
