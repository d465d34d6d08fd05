#include "backends/reference/device.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "backends/reference/kernels.h"
#include "base/error.h"
#include "device/work.h"
#include "ir/ops.h"

namespace tenon::reference {
namespace {

class OpSequence final : public device::Executable {
public:
    OpSequence(const ir::Program& program, std::span<const ir::Op> ops, device::Addresses addresses) {
        ops_.reserve(ops.size());
        for (const ir::Op& op : ops) {
            ops_.push_back({op.operation, device::operands_of(program, op, addresses), device::work_of(program, op)});
        }
    }

    device::Outcome run(const device::RunOptions& options) override {
        // Some milliseconds.
        constexpr double work_between_polls = 8e6;
        for (const auto& [operation, operands, work] : ops_) {
            const int64_t items = work_items(operation, operands);
            const double slices = options.should_stop ? std::max(work / work_between_polls, 1.) : 1;
            const auto slice = static_cast<int64_t>(std::ceil(static_cast<double>(items) / slices));
            for (int64_t first = 0; first < items; first += slice) {
                if (options.should_stop && options.should_stop()) return device::Outcome::stopped;
                if (operation.is<ir::HostCall>()) {
                    require(options.host_call != nullptr,
                            "the program has a custom op, but no way to call it was given");
                    options.host_call(operation.as<ir::HostCall>().function, 0, 1);
                } else {
                    reference::run(operation, operands, first, std::min(first + slice, items));
                }
            }
        }
        return device::Outcome::finished;
    }

private:
    struct BoundOp {
        ir::Operation operation;
        device::Operands operands;
        double work;
    };

    std::vector<BoundOp> ops_;
};

class ReferenceBackend final : public device::Backend {
public:
    std::unique_ptr<device::Executable> load(const ir::Program& program, std::span<const ir::Op> ops,
                                             device::Addresses addresses) override {
        return std::make_unique<OpSequence>(program, ops, addresses);
    }
};

class ReferenceDevice final : public device::HostDevice {
public:
    const char* name() const override { return "Reference"; }
    const char* description() const override { return "Plain loops that define each op; slow"; }

    bool supports(const ir::Operation& operation, const ir::Inputs& inputs, const ir::Layout& output) const override {
        return reference::supports(operation, inputs, output);
    }

    std::unique_ptr<device::Backend> open() const override { return std::make_unique<ReferenceBackend>(); }
};

}  // namespace

const device::Device& device() {
    static const auto* const instance = new ReferenceDevice;
    return *instance;
}

}  // namespace tenon::reference
