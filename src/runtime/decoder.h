#pragma once

#include "runtime/feeds.h"

namespace tenon::runtime {

/// A language model's forward pass, held by a device, which then needs one message for each token.
class Decoder {
public:
    /// Needs nothing of the graph afterwards. The device must support every op, and have memory that the host can see.
    Decoder(TokenGraph graph, const device::Device& device, device::SteppingBackend& backend);

    void step(uint32_t token, int32_t position, std::span<float> logits);

private:
    std::unique_ptr<device::Memory> memory_;
    std::unique_ptr<device::Stepper> stepper_;
    std::span<const float> logits_;
    int64_t tokens_;
    int64_t positions_;
    /// A step failed on the way, and may have left the state half written.
    bool interrupted_ = false;
};

}  // namespace tenon::runtime
