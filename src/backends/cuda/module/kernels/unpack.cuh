#pragma once

#include "backends/cuda/module/kernels/unpack_common.cuh"
#include "backends/cuda/module/kernels/unpack_rare.cuh"

// From a type to its unpack step.
namespace tenon::cuda {

/// Calls `visit` with a null pointer to the type's block, and says whether the type is a common one.
template <class Visit>
constexpr bool visit_block(Type type, Visit visit) {
    switch (type) {
        case Type::q4_0: visit(static_cast<BlockQ4_0*>(nullptr)); return true;
        case Type::q4_1: visit(static_cast<BlockQ4_1*>(nullptr)); return true;
        case Type::q5_0: visit(static_cast<BlockQ5_0*>(nullptr)); return true;
        case Type::q5_1: visit(static_cast<BlockQ5_1*>(nullptr)); return true;
        case Type::q8_0: visit(static_cast<BlockQ8_0*>(nullptr)); return true;
        case Type::q2_k: visit(static_cast<BlockQ2K*>(nullptr)); return true;
        case Type::q3_k: visit(static_cast<BlockQ3K*>(nullptr)); return true;
        case Type::q4_k: visit(static_cast<BlockQ4K*>(nullptr)); return true;
        case Type::q5_k: visit(static_cast<BlockQ5K*>(nullptr)); return true;
        case Type::q6_k: visit(static_cast<BlockQ6K*>(nullptr)); return true;
        case Type::iq4_nl: visit(static_cast<BlockIq4Nl*>(nullptr)); return true;
        case Type::iq4_xs: visit(static_cast<BlockIq4Xs*>(nullptr)); return true;
        case Type::mxfp4: visit(static_cast<BlockMxfp4*>(nullptr)); return true;
        default: return false;
    }
}

/// Likewise for the types that are compiled into `load_any_unit` alone, to keep the module small.
template <class Visit>
constexpr bool visit_rare_block(Type type, Visit visit) {
    switch (type) {
        case Type::iq1_s: visit(static_cast<BlockIq1S*>(nullptr)); return true;
        case Type::iq1_m: visit(static_cast<BlockIq1M*>(nullptr)); return true;
        case Type::iq2_xxs: visit(static_cast<BlockIq2Xxs*>(nullptr)); return true;
        case Type::iq2_xs: visit(static_cast<BlockIq2Xs*>(nullptr)); return true;
        case Type::iq2_s: visit(static_cast<BlockIq2S*>(nullptr)); return true;
        case Type::iq3_xxs: visit(static_cast<BlockIq3Xxs*>(nullptr)); return true;
        case Type::iq3_s: visit(static_cast<BlockIq3S*>(nullptr)); return true;
        case Type::tq1_0: visit(static_cast<BlockTq1_0*>(nullptr)); return true;
        case Type::tq2_0: visit(static_cast<BlockTq2_0*>(nullptr)); return true;
        case Type::q1_0: visit(static_cast<BlockQ1_0*>(nullptr)); return true;
        case Type::q2_0: visit(static_cast<BlockQ2_0*>(nullptr)); return true;
        case Type::nvfp4: visit(static_cast<BlockNvfp4*>(nullptr)); return true;
        default: return false;
    }
}

/// Whether kernels can read the type as floats.
inline bool is_readable(Type type) {
    const auto ignore = [](const void* /*block*/) {};
    return is_float(type) || visit_block(type, ignore) || visit_rare_block(type, ignore);
}

/// Unit `unit` of a row whose blocks are `stride` bytes apart.
template <class Block>
__device__ Unit load_unit(const std::byte* row, int64_t stride, unsigned unit) {
    constexpr unsigned units = Block::elements / unit_elements;
    return unpack(at<Block>(row + unit / units * stride), static_cast<int>(unit % units));
}

/// The same for any type. It is compiled once, for the kernels that do enough with a unit to hide the call.
__device__ __noinline__ inline Unit load_any_unit(Type type, const std::byte* row, int64_t stride, int unit) {
    Unit result{};
    const auto load = [&]<class Block>(Block* /*block*/) { result = load_unit<Block>(row, stride, unit); };
    if (!visit_block(type, load)) visit_rare_block(type, load);
    return result;
}

/// Calls `use` with a function from a dense row and a unit's number to the unit. That is inlined for a common type.
template <class Use>
__device__ void with_unit_loader(const Tensor& weights, Use use) {
    const bool is_common = visit_block(weights.type, [&]<class Block>(Block* /*block*/) {
        use([](const std::byte* row, int unit) { return load_unit<Block>(row, sizeof(Block), unit); });
    });
    if (is_common) return;
    use([&](const std::byte* row, int unit) { return load_any_unit(weights.type, row, weights.strides[0], unit); });
}

}  // namespace tenon::cuda
