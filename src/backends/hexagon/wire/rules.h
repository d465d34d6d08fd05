#pragma once

#include "backends/hexagon/wire/protocol.h"

// What the DSP can compute. It holds every Program to these rules, and the host asks them what to send, so the two
// cannot disagree. Within them, no kernel reaches outside its tensors.
namespace tenon::hexagon::wire {

/// The longest row of a head, in attention and in the delta rule. Kernels keep such rows on the stack.
inline constexpr uint32_t max_head_size = 1024;

struct BlockSize {
    uint32_t elements;
    uint32_t bytes;
    /// Hexagon faults on a scalar that is not aligned.
    uint32_t alignment;
};

BlockSize block_of(Element element);

/// Whether it has a known type, whole blocks and between 1 and 2^31 elements, is aligned, and ends in its buffer.
bool is_sound(const Tensor& tensor, uint32_t buffer_size);

/// Whether the op exists, and its parameters, types and shapes suit its kernel. The tensors must be sound.
bool is_sound(const Op& op, const Tensor* tensors, uint32_t tensor_count);

}  // namespace tenon::hexagon::wire
