#include "backends/cpu/traced.h"

#include "device/trace_label.h"

namespace tenon::cpu {
namespace {

TraceLabel label_of(const StepLayout& step) {
    TraceLabel label = device::trace_label(step.program, step.ops);
    if (!has_kernel(step)) label.name += " (reference)";
    return label;
}

class Traced final : public Phase {
public:
    Traced(std::unique_ptr<Phase> phase, TraceLabel label)
        : Phase(*phase), phase_(std::move(phase)), label_(std::move(label)) {}

    int64_t items(int threads) const override { return phase_->items(threads); }

    void furnish(Worker& worker) const override { phase_->furnish(worker); }

    Streams streams(int64_t first, int64_t end) const override { return phase_->streams(first, end); }

    void run(int64_t first, int64_t end, Worker& worker) const override {
        const int64_t begin = trace_clock_ns();
        phase_->run(first, end, worker);
        worker.events.push_back({&label_, begin, trace_clock_ns()});
    }

private:
    std::unique_ptr<Phase> phase_;
    TraceLabel label_;
};

}  // namespace

std::unique_ptr<Phase> traced(std::unique_ptr<Phase> phase, const StepLayout& step) {
    return std::make_unique<Traced>(std::move(phase), label_of(step));
}

}  // namespace tenon::cpu
