#pragma once

// Apart from device.h, whose messages nvcc cannot compile.
namespace tenon::device {

/// Kernels that are faster than a device's general ones for some steps, and that it can do without.
enum class KernelFamily { decode, batch_products, batch_attention, integer_products };

}  // namespace tenon::device
