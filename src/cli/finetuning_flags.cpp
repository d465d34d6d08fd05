#include "cli/finetuning_flags.h"

#include "models/memory/plan.h"

namespace tenon::cli {

void FinetuningFlags::declare(Options& options) {
    options.integer("--rank", rank_, 1, 1024, "Rank of the LoRA adapter (default: 8)");
    options.size("--compute-memory", compute_bytes_,
                 "In fine-tuning, compute activations again where keeping them would take more (default: 512MiB)");
}

void FinetuningFlags::apply(models::FinetuningOptions& options, int64_t tokens,
                            const models::Hyperparameters& model) const {
    // A step's mask has an entry for each pair of tokens.
    constexpr int64_t longest_step = 32768;
    const int64_t most = std::min(model.context, longest_step);
    require(tokens <= most, "a step of this model takes at most {} tokens, not {}", most, tokens);
    options.step.tokens = tokens > 0 ? tokens : std::min(options.step.tokens, most);
    if (rank_ != 0) options.adapter.rank = rank_;
    if (compute_bytes_) options.step.compute_bytes = *compute_bytes_;
}

std::string memory_row(std::string_view device, const char* label, uint64_t bytes) {
    return tenon::format("{:<11}{:<16}{:>18} bytes {:>15}\n", device, label, Grouped{bytes},
                         models::in_mebibytes(bytes));
}

std::string memory_table(const models::TrainingMemory& memory) {
    return memory_row("CPU", "weights", memory.weights) + memory_row("CPU", "adapter", memory.adapter) +
           memory_row("CPU", "optimiser", memory.optimizer) + memory_row("CPU", "compute", memory.compute) +
           memory_row("CPU", "total", memory.total());
}

}  // namespace tenon::cli
