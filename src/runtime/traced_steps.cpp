#include "runtime/traced_steps.h"

#include "device/trace_label.h"

namespace tenon::runtime {
namespace {

/// Devices show as threads with numbers from here on.
constexpr int first_device_thread = 10'000;

struct TracedSteps final : device::Executable {
    std::shared_ptr<device::Backend> backend;
    int thread = 0;
    std::vector<std::pair<TraceLabel, std::unique_ptr<device::Executable>>> steps;

    device::Outcome run(const device::RunOptions& options) override {
        std::vector<TraceEvent> events;
        backend->wait(backend->record());
        for (const auto& [label, step] : steps) {
            const int64_t begin = trace_clock_ns();
            if (step->run(options) == device::Outcome::stopped) return device::Outcome::stopped;
            backend->wait(backend->record());
            events.push_back({&label, begin, trace_clock_ns()});
        }
        write_trace(thread, events);
        return device::Outcome::finished;
    }
};

}  // namespace

std::unique_ptr<device::Executable> load_traced(const Stream& stream, const ir::Program& program,
                                                std::span<const ir::Op> ops, device::Addresses addresses) {
    auto traced = std::make_unique<TracedSteps>();
    traced->backend = stream.backend;
    traced->thread = first_device_thread + ops.front().device;
    for (size_t index = 0; index < ops.size(); index += ops[index].step_size) {
        const ir::Step step = ops.subspan(index, ops[index].step_size);
        traced->steps.emplace_back(device::trace_label(program, step), stream.backend->load(program, step, addresses));
    }
    return traced;
}

}  // namespace tenon::runtime
