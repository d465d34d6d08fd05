#include "backends/cpu/device.h"

#include "backends/cpu/executable.h"
#include "backends/cpu/instruction_sets.h"
#include "backends/cpu/limits.h"
#include "backends/cpu/ops/ops.h"
#include "backends/cpu/traced.h"
#include "backends/reference/kernels.h"
#include "base/cpu_features.h"

namespace tenon::cpu {
namespace {

class CpuBackend final : public device::Backend {
public:
    explicit CpuBackend(const Kernels& kernels) : kernels_(kernels) {}

    std::unique_ptr<device::Executable> load(const ir::Program& program, std::span<const ir::Op> ops,
                                             device::Addresses addresses) override {
        const bool trace = tracing();
        StageBuilder builder;
        Footprint footprint;
        Phases phases;
        for (size_t index = 0; index < ops.size(); index += ops[index].step_size) {
            const BoundStep step{{program, ops.subspan(index, ops[index].step_size), kernels_}, addresses};
            footprint.clear();
            for (const ir::Op& op : step.ops) {
                if (op.operation.is<ir::HostCall>()) footprint.write_anything();
                for (const ir::TensorId input : op.inputs) {
                    if (input != ir::none) footprint.read(step.view(input));
                }
                footprint.write(step.view(op.output));
                footprint.write(step.view(op.scratch));
            }
            phases.clear();
            add_phases(step, phases);
            for (auto& phase : phases)
                builder.add(trace ? traced(std::move(phase), step) : std::move(phase), footprint);
        }
        return make_executable(std::move(builder).finish(), workers_);
    }

    void reserve(const ir::Program& program, ir::Step step, device::Addresses addresses, int threads) override {
        Phases phases;
        add_phases({{program, step, kernels_}, addresses}, phases);
        for (const auto& phase : phases) workers_->furnish(*phase, threads);
    }

private:
    const Kernels& kernels_;
    std::shared_ptr<WorkerPool> workers_ = std::make_shared<WorkerPool>();
};

class CpuDevice final : public device::HostDevice {
public:
    explicit CpuDevice(const Kernels& kernels) : kernels_(kernels) {}

    const char* name() const override { return "CPU"; }
    const char* description() const override { return cpu_model_name(); }
    std::vector<device::Feature> features() const override { return {{"TENON_CPU", kernels_.name}}; }
    device::Limits measure(int threads) const override { return measure_limits(kernels_, threads); }

    // An op without a kernel here runs the reference's, on all threads.
    bool supports(const ir::Operation& operation, const ir::Inputs& inputs, const ir::Layout& output) const override {
        return reference::supports(operation, inputs, output);
    }

    bool supports_fused(const ir::Program& program, ir::Step step) const override {
        return has_kernel({program, step, kernels_});
    }

    int64_t scratch_bytes(const ir::Program& program, ir::Step step) const override {
        return cpu::scratch_bytes({program, step, kernels_});
    }

    std::unique_ptr<device::Backend> open() const override { return std::make_unique<CpuBackend>(kernels_); }

private:
    const Kernels& kernels_;
};

}  // namespace

std::unique_ptr<device::Device> make_device(const Kernels& kernels) {
    return std::make_unique<CpuDevice>(kernels);
}

const device::Device& device() {
    static const device::Device* const instance = make_device(chosen_kernels()).release();
    return *instance;
}

}  // namespace tenon::cpu
