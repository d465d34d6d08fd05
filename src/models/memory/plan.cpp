#include "models/memory/plan.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/arithmetic.h"
#include "base/available_memory.h"
#include "base/error.h"
#include "models/graph/runner.h"
#include "models/memory/cache_sizes.h"

namespace tenon::models {
namespace {

/// The bytes by which a plan is too large.
using Excess = std::function<uint64_t(const MemoryUse&)>;

uint64_t excess(uint64_t needed, uint64_t available) {
    return needed - std::min(needed, available);
}

class Planner {
public:
    Planner(const ModelFile& file, const Placement& placement, const SessionOptions& options)
        : weights_(file, placement, Backing::measured), options_(resolve(options, file.hyperparameters)) {}

    const SessionOptions& options() const { return options_; }

    const MemoryUse& plan(int64_t context) {
        SessionOptions options = options_;
        options.context = context;
        options = resolve(options, weights_.hyperparameters());
        MemoryUse& use = plans_[{Cache::cells_for(context), options.batch}];
        if (use.devices.empty()) use = GraphRunner(weights_, options).memory();
        return use;
    }

    Fit fit(const Excess& excess_of) {
        int64_t fitting = 0;
        int64_t too_large = options_.context + 1;
        for (int64_t trial = options_.context; trial > fitting; trial = (fitting + too_large) / 2) {
            (excess_of(plan(trial)) == 0 ? fitting : too_large) = trial;
        }
        return {fitting, fitting == 0 ? excess_of(plan(1)) : 0};
    }

private:
    Weights weights_;
    SessionOptions options_;
    /// By cells and batch, which are all that the context decides.
    std::map<std::pair<int64_t, int64_t>, MemoryUse> plans_;
};

struct Limit {
    std::string name;
    uint64_t available;
    std::function<uint64_t(const MemoryUse&)> needed;
};

/// Files are mapped whole, even where a device takes a copy.
uint64_t address_space(const MemoryUse& use, const ModelFile& file) {
    uint64_t bytes = use.on_host();
    for (const DeviceMemory& device : use.devices) bytes -= device.mapped ? device.weights : 0;
    for (const std::string& path : file.checkpoint.sources) bytes += std::filesystem::file_size(path);
    return bytes;
}

// For what is in no buffer: graphs, compiled Programs and the sampler; and a thread's workspace.
constexpr uint64_t heap_bytes = 32 << 20;
constexpr uint64_t heap_bytes_per_thread = 2 << 20;

int threads_that_fit(const MemoryUse& use, const ModelFile& file, int wanted) {
    const std::optional<uint64_t> space = free_address_space();
    if (!space) return wanted;
    const uint64_t spare = excess(*space, address_space(use, file) + heap_bytes + heap_bytes_per_thread);
    return static_cast<int>(
        std::min<uint64_t>(wanted, 1 + spare / (address_space_per_thread() + heap_bytes_per_thread)));
}

std::vector<Limit> present_limits(const ModelFile& file, const Placement& placement, int threads) {
    std::vector<Limit> limits;
    const auto add_host_limit = [&](const char* name, std::optional<uint64_t> bytes, int users, auto needed) {
        if (bytes) limits.push_back({name, excess(*bytes, heap_bytes + heap_bytes_per_thread * users), needed});
    };
    add_host_limit("in the system", free_system_memory(), threads, &MemoryUse::on_host);
    add_host_limit("under the control group's limit", free_cgroup_memory(), threads, &MemoryUse::on_host);
    add_host_limit("under the address-space limit (ulimit -v)", free_address_space(), 1,
                   [&file](const MemoryUse& use) { return address_space(use, file); });

    const std::vector<ggml_backend_dev_t> devices = placement.devices();
    for (size_t i = 0; i < devices.size(); ++i) {
        size_t free = 0;
        size_t total = 0;
        ggml_backend_dev_memory(devices[i], &free, &total);
        if (total == 0) continue;
        limits.push_back({tenon::format("on {}", ggml_backend_dev_name(devices[i])), free,
                          [i](const MemoryUse& use) { return use.devices[i].total(); }});
    }
    return limits;
}

uint64_t nine_tenths(uint64_t bytes) {
    return bytes - bytes / 10;
}

}  // namespace

MemoryUse plan_memory(const ModelFile& file, const Placement& placement, const SessionOptions& options) {
    Planner planner(file, placement, options);
    return planner.plan(planner.options().context);
}

Fit fit_context(const ModelFile& file, const Placement& placement, const SessionOptions& options, uint64_t bytes) {
    return Planner(file, placement, options).fit([&](const MemoryUse& use) { return excess(use.total(), bytes); });
}

int64_t fit_layers(const ModelFile& file, Placement placement, const SessionOptions& options, uint64_t spare) {
    if (std::ranges::none_of(placement.devices(), has_own_memory)) return placement.layers;
    const auto fits = [spare](const DeviceMemory& memory) {
        size_t free = 0;
        size_t total = 0;
        ggml_backend_dev_memory(find_device(memory.device), &free, &total);
        // For what is in no buffer: the driver's own needs, compiled kernels, and rounding to pages.
        const uint64_t margin = std::min<uint64_t>(total / 16, 512 << 20);
        return !memory.own_memory || memory.total() + margin + spare <= free;
    };
    int64_t fitting = 0;
    int64_t too_many = std::min(placement.layers, file.hyperparameters.layers + 1) + 1;
    for (placement.layers = too_many - 1; placement.layers > fitting; placement.layers = (fitting + too_many) / 2) {
        (std::ranges::all_of(plan_memory(file, placement, options).devices, fits) ? fitting : too_many) =
            placement.layers;
    }
    return fitting;
}

int64_t fit_context_to_machine(const ModelFile& file, const Placement& placement, const SessionOptions& options,
                               uint64_t spare) {
    Planner planner(file, placement, options);
    const std::vector<Limit> limits = present_limits(file, placement, planner.options().threads);
    const auto largest_excess = [&](const MemoryUse& use) {
        uint64_t largest = 0;
        for (const Limit& limit : limits) {
            if (const uint64_t needed = limit.needed(use); needed > 0)
                largest = std::max(largest, excess(needed + spare, nine_tenths(limit.available)));
        }
        return largest;
    };
    return planner.fit(largest_excess).context;
}

int64_t estimate_context(const Checkpoint& checkpoint, const SessionOptions& options, uint64_t spare) {
    // Each token also has a column of the mask, in F32 and in F16.
    auto token_bytes = static_cast<double>(options.batch * 6);
    for (const LayerCache& layer : cache_sizes(checkpoint, options)) token_bytes += layer.token_bytes;

    uint64_t room = UINT64_MAX;
    for (const std::optional<uint64_t>& limit : {free_system_memory(), free_cgroup_memory(), free_address_space()})
        room = std::min(room, limit.value_or(room));
    room = excess(nine_tenths(room), spare + heap_bytes);
    for (const std::string& path : checkpoint.sources) room = excess(room, std::filesystem::file_size(path));
    return static_cast<int64_t>(
        std::min(static_cast<double>(options.context), static_cast<double>(room) / token_bytes));
}

SessionOptions choose_context(const ModelFile& file, const Placement& placement, SessionOptions options,
                              std::optional<int64_t> context, std::optional<uint64_t> budget) {
    const int64_t trained = file.hyperparameters.context;
    options.context = context.value_or(budget ? trained : std::min(options.context, trained));
    if (budget) {
        const Fit fit = fit_context(file, placement, options, *budget);
        require(fit.context > 0, "no context fits: one token lacks {} bytes", Grouped{fit.shortfall});
        options.context = fit.context;
    }
    return resolve(options, file.hyperparameters);
}

int require_memory(const ModelFile& file, const Placement& placement, const SessionOptions& options) {
    Planner planner(file, placement, options);
    const std::vector<Limit> limits = present_limits(file, placement, planner.options().threads);
    const auto tightest = [&](const MemoryUse& use) -> const Limit& {
        return *std::ranges::max_element(
            limits, {}, [&](const Limit& limit) { return excess(limit.needed(use), limit.available); });
    };
    if (limits.empty()) return planner.options().threads;
    const Fit fit = planner.fit([&](const MemoryUse& use) {
        const Limit& limit = tightest(use);
        return excess(limit.needed(use), limit.available);
    });
    const int64_t context = planner.options().context;
    if (fit.context == context) return threads_that_fit(planner.plan(context), file, planner.options().threads);

    const MemoryUse& use = planner.plan(context);
    const Limit& limit = tightest(use);
    throw OutOfMemory(tenon::format("with a context of {} tokens the model needs {}, and {} are available {}; {}",
                                    context, in_mebibytes(limit.needed(use)), in_mebibytes(limit.available), limit.name,
                                    fit.context > 0
                                        ? tenon::format("the largest context that fits is {}", fit.context)
                                        : tenon::format("even one token lacks {}", in_mebibytes(fit.shortfall))));
}

std::string in_mebibytes(uint64_t bytes) {
    const uint64_t tenths = (bytes >> 20) * 10 + divide_up(bytes % (1 << 20) * 10, 1 << 20);
    return tenon::format("{}.{} MiB", Grouped{tenths / 10}, tenths % 10);
}

}  // namespace tenon::models
