#pragma once

#include "abi/plugins/queue.h"
#include "device/device.h"

namespace tenon::abi::plugins {

/// A plug-in's device. It gets its segments unfused, as ggml graphs.
class PluginDevice final : public device::Device {
public:
    explicit PluginDevice(ggml_backend_dev_t device) : original_(device), functions_(device) {}

    const char* name() const override { return functions_.name(original_); }
    const char* description() const override { return functions_.description(original_); }
    device::DeviceKind kind() const override;
    device::MemoryUse memory_use() const override;

    /// A plug-in starts its driver when it is first asked for this.
    const device::MemoryKind& memory() const override;
    bool can_access(const device::MemoryKind& kind) const override;

    /// It can be asked only about the client's own nodes.
    bool supports(const ir::Operation& /*operation*/, const ir::Inputs& /*inputs*/,
                  const ir::Layout& /*output*/) const override {
        return false;
    }
    bool supports_op(const ir::Program& program, const ir::Op& op) const override;
    bool wants_op(const ir::Program& program, const ir::Op& op) const override;
    bool copies_while_computing() const override { return true; }

    std::unique_ptr<device::Backend> open() const override;

private:
    ggml_backend_dev_t original_;
    DeviceInterface functions_;
};

/// Takes over a back end that the plug-in has opened.
std::unique_ptr<device::Backend> adopt_backend(ggml_backend_t backend, const device::Device& device);

}  // namespace tenon::abi::plugins
