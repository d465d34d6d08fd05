#pragma once

#include "cli/options.h"
#include "models/training/finetuning.h"

namespace tenon::cli {

/// The flags, besides the tokens of a step, that decide what memory fine-tuning takes.
class FinetuningFlags {
public:
    void declare(Options& options);
    /// With 0 or less for `tokens`, a step has the usual number. Throws if the model cannot take so many.
    void apply(models::FinetuningOptions& options, int64_t tokens, const models::Hyperparameters& model) const;
    bool any_given() const { return rank_ != 0 || compute_bytes_; }

private:
    int64_t rank_ = 0;
    std::optional<uint64_t> compute_bytes_;
};

/// A row of a table of buffers.
std::string memory_row(std::string_view device, const char* label, uint64_t bytes);
std::string memory_table(const models::TrainingMemory& memory);

}  // namespace tenon::cli
