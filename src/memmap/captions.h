#pragma once

#include <span>

#include "memmap/plan.h"

namespace tenon::memmap {

// The words and the order that every form of output shares.

/// A size that prints in binary units, to three digits: 3.59 MiB.
struct Bytes {
    uint64_t value;
};
std::string describe(Bytes size);

/// "node", or "row" where nodes are not known.
std::string_view step_word(const Plan& plan);

/// The tensor's name or, if it has none, its op.
std::string label(const Tensor& tensor);

std::string caption(const Plan& plan);
std::string title(const Buffer& buffer);
std::string caption(const Plan& plan, const Buffer& buffer);

/// Compute buffers first, and none that is empty.
std::vector<const Buffer*> shown_buffers(const Plan& plan);

/// The first few of the tensors alive at the peak.
std::span<const size_t> largest_at_peak(const Buffer& buffer);

}  // namespace tenon::memmap
