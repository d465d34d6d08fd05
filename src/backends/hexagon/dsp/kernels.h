#pragma once

#include "backends/hexagon/dsp/view.h"

namespace tenon::hexagon::dsp {

/// What differs between runs of a Program.
struct Run {
    uint32_t token;
    uint32_t position;
    /// Aligned for vectors, and as large as any op of the Program asked.
    char* workspace;
};

/// An op with its tensors.
struct Call {
    wire::Parameters parameters;
    const View* out;
    /// Null where absent.
    const View* in[wire::max_inputs];
};

/// Computes one item of an op. Items depend on shapes alone, so results do not depend on the number of threads.
/// Returns false if an index that it read is out of range.
using Kernel = bool(const Call& call, const Run& run, uint32_t item);

// An item is a piece of the output.
Kernel repeat, get_rows, add, sub, mul, div, scale, unary, gated, fill, restart, indices, mask, ssm_conv;
// A piece of the values.
Kernel set_rows;
// A row of the output.
Kernel norm, rms_norm, l2_norm, sum_rows, soft_max, flash_attention;
// A piece's worth of elements, counted through the rows.
Kernel copy;
// A token, with all its heads.
Kernel rope;
// A head of a sequence.
Kernel gated_delta_net;

/// An item is a band of rows in one matrix of the weights.
Kernel float_product, quantized_product;
uint32_t product_bands(const Call& call);

/// Comes before a quantised product, and fills the workspace. An item is a piece of the activations.
Kernel quantize_activations;
uint64_t quantized_activation_bytes(const View& activations);

}  // namespace tenon::hexagon::dsp
