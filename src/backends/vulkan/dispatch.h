#pragma once

#include <bit>
#include <functional>
#include <vector>

#include "backends/vulkan/shaders.h"
#include "device/footprint.h"

namespace tenon::vulkan {

/// A shader with values for its specialization constants, in the order of their ids.
struct Variant {
    const Shader* shader;
    std::array<uint32_t, 8> constants;

    bool operator<(const Variant& other) const {
        return shader != other.shader ? std::less()(shader, other.shader) : constants < other.constants;
    }
};

/// One launch of a shader. Arguments are added in the order of the shader's ARGUMENTS block.
struct Dispatch {
    /// The most that they take, in bytes.
    static constexpr size_t argument_room = 512;

    template <class... Constants>
    Dispatch(const Shader& shader, int64_t workgroup_count, Constants... constants)
        : variant{&shader, {static_cast<uint32_t>(constants)...}}, workgroups(workgroup_count) {}

    /// An absent tensor is passed as such.
    Dispatch& reads(const device::View& tensor);
    Dispatch& writes(const device::View& tensor);

    /// Floats stay floats, and anything else becomes a uint.
    template <class... Scalars>
    Dispatch& with(Scalars... scalars) {
        (arguments.push_back(word_of(scalars)), ...);
        return *this;
    }

    Variant variant;
    int64_t workgroups;
    /// Roughly, in multiply-adds; at least the elements that it writes.
    int64_t work = 0;
    std::vector<uint32_t> arguments;
    /// Where among those the addresses of absent tensors go.
    std::vector<size_t> absent;
    device::Footprint footprint;

private:
    static uint32_t word_of(float value) { return std::bit_cast<uint32_t>(value); }
    template <class Integer>
    static uint32_t word_of(Integer value) {
        return static_cast<uint32_t>(value);
    }
    void add_tensor(const device::View& tensor);
};

using Dispatches = std::vector<Dispatch>;

/// What shaders assume of a tensor's address and strides, in bytes.
int64_t alignment_of(Type type);

/// Dispatches that may all run at once. A barrier stands between two stages.
using Stage = std::span<const Dispatch>;

/// Keeps the order, and starts a stage only where byte ranges conflict.
std::vector<Stage> split_into_stages(const Dispatches& dispatches);

}  // namespace tenon::vulkan
