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
    struct Step {
        uint32_t token;
        int32_t position;
    };

    void run(Step step);
    std::vector<std::byte> sample_state() const;
    /// Recurrent state cannot be taken back, so the steps before `position` are run again.
    void rewind_to(int32_t position);

    /// The start of each part of the recurrent state, and what the last step left there.
    std::vector<std::span<const std::byte>> state_samples_;
    std::vector<std::byte> state_as_left_;
    /// The steps that have made that state.
    std::vector<Step> history_;

    std::unique_ptr<device::Memory> memory_;
    std::unique_ptr<device::Stepper> stepper_;
    std::span<const float> logits_;
    int64_t tokens_;
    int64_t positions_;
    /// A step failed on the way, and may have left the state half written.
    bool interrupted_ = false;
};

}  // namespace tenon::runtime
