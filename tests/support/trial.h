#pragma once

#include <random>
#include <vector>

#include "device/device.h"
#include "ir/ops.h"

namespace tenon::testing {

using Values = std::vector<float>;

/// How a tensor lies in memory. Bytes between its rows read as NaN.
enum class Spacing {
    dense,
    /// Rows are dense, with random gaps between them, and the other axes are in random order.
    scattered,
    /// Elements are consecutive along some axis other than 0.
    transposed,
};

struct RunSettings {
    int threads = 1;
    bool fused = false;
};

/// A Program with seeded random inputs, which can be compiled and run on any device.
class Trial {
public:
    explicit Trial(uint32_t seed, int code_depth = 127) : seed_(seed), code_depth_(code_depth), random_(seed) {}

    /// The device under test rounds the largest of a block of activations to 127, if those of the other sign are then
    /// within this.
    int code_depth() const { return code_depth_; }

    int64_t number(int64_t least, int64_t most) { return std::uniform_int_distribution(least, most)(random_); }
    bool coin() { return number(0, 1) == 1; }
    template <class T>
    T one_of(std::initializer_list<T> choices) {
        return choices.begin()[number(0, std::ssize(choices) - 1)];
    }
    Values normal(int64_t count, float deviation = 1);

    /// A tensor in the client's memory, directly before a page that cannot be read.
    ir::TensorId tensor(Type type, const ir::Shape& shape, const Values& values, Spacing spacing);
    ir::TensorId tensor(Type type, const ir::Shape& shape, Spacing spacing = Spacing::scattered);
    ir::TensorId view(ir::TensorId source, const ir::Layout& layout, int64_t offset = 0);

    /// Adds an op whose result is a new transient, or is `output`.
    template <class Params>
    ir::TensorId apply(const Params& params, const std::vector<ir::TensorId>& inputs, ir::TensorId output = ir::none) {
        return add_op(ir::Operation::of(params), inputs, output);
    }

    /// Makes the tensor's elements part of what `run` returns.
    ir::TensorId keep(ir::TensorId tensor);

    const ir::Program& program() const { return program_; }
    const ir::Layout& layout(ir::TensorId id) const { return program_.tensors[id]; }
    /// The seed, the ops and their inputs' shapes.
    std::string description() const;

    ir::Program compiled(const device::Device& device, bool fused) const;
    Values run(const device::Device& device, RunSettings settings = {}) const;
    /// On the reference back end, with a buffer of its own for every tensor.
    Values expected() const;

private:
    ir::TensorId add_op(const ir::Operation& operation, const std::vector<ir::TensorId>& inputs, ir::TensorId output);
    ir::TensorId add_tensor(const ir::Layout& layout, ir::Storage storage);
    ir::Layout space_out(const ir::TensorType& type, Spacing spacing);
    Values execute(const ir::Program& program, const device::Device& device, int threads) const;

    uint32_t seed_;
    int code_depth_;
    std::mt19937 random_;
    ir::Program program_;
    /// For each buffer; empty for those that are planned.
    std::vector<std::vector<std::byte>> contents_;
    std::vector<ir::TensorId> kept_;
};

/// The squared error over the expected values' squared size. Infinite if they differ in what is not finite.
double relative_error(const Values& actual, const Values& expected);

bool same_bits(const Values& a, const Values& b);

}  // namespace tenon::testing
