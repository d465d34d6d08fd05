#pragma once

#include "backends/cuda/module/kernels/encode.cuh"
#include "backends/cuda/module/kernels/launch.cuh"

// Copies, casts, and rows chosen by index.
namespace tenon::cuda {

/// Copies elements, or quantised blocks, without looking into them.
struct MoveBlocks {
    Tensor from;
    Tensor to;
    int bytes;
    /// Whether `from` is tiled to the shape of `to`. Otherwise both are gone through in order.
    bool repeats;

    __device__ void operator()(int index) const {
        const Place place = to.place_of(index);
        const std::byte* const source = from.address(repeats ? from.repeated(place) : from.place_of(index));
        std::byte* const target = to.address(place);
        if (bytes == 4) return put(target, at<uint32_t>(source));
        if (bytes == 2) return put(target, at<uint16_t>(source));
        for (int i = 0; i < bytes; ++i) target[i] = source[i];
    }
};

inline void move_blocks(const Stream& stream, device::View from, device::View to, bool repeats = false) {
    const TypeInfo& type = info(to.type);
    from.shape[0] /= type.block_elements;
    to.shape[0] /= type.block_elements;
    launch_each(stream, to.elements(), MoveBlocks{from, to, static_cast<int>(type.block_bytes), repeats});
}

struct CastElements {
    Tensor from;
    Tensor to;

    __device__ void operator()(int index) const { to.store(to.place_of(index), from.load(from.place_of(index))); }
};

/// Turns rows of any readable type into floats: those that `indices` names, or else all.
struct DecodeRows {
    Tensor from;
    Tensor to;
    Indices indices;

    __device__ void operator()(int index) const {
        const Place place = to.place_of_piece(index, vectors_in(to.shape[0]), 8);
        Place source = place;
        if (indices.tensor) source[1] = indices(place[1], place[2], place[3]);
        if (source[1] >= 0) store_vector(to, place, load_vector(from, part_at(from, source)));
    }
};

inline void decode_rows(const Stream& stream, const device::View& from, const device::View& to,
                        const Indices& indices = {}) {
    launch_each(stream, to.rows() * vectors_in(to.shape[0]), DecodeRows{from, to, indices});
}

/// From a quantised type to another shape.
struct DecodeElements {
    Tensor from;
    Tensor to;

    __device__ void operator()(int index) const {
        const FloatVector values = load_vector(from, part_at(from, from.place_of(8 * index)));
        for (int i = 0; i < 8; ++i) to.store(to.place_of(8 * index + i), values[i]);
    }
};

struct EncodeBlocks {
    Tensor from;
    Tensor to;

    __device__ void operator()(int index) const {
        std::byte* const block = to.address(to.place_of_piece(index, to.shape[0] / unit_elements, 1));
        encode(from, from.place_of(index * unit_elements), to.type, block);
    }
};

inline constexpr OpKernel copy_kernel{
    [](const Step& step) {
        const device::View from = step.in(0);
        const Type to = step.out().type;
        const auto is_scalar = [](Type type) { return is_float(type) || type == Type::i32; };
        if (!is_countable(from)) return false;
        if (from.type == to) return true;
        if (is_encodable(to)) return is_float(from.type) && from.shape[0] % unit_elements == 0;
        return is_scalar(to) && (is_scalar(from.type) || is_readable(from.type));
    },
    [](const Step& step, const Stream& stream) {
        const device::View from = step.in(0);
        const device::View to = step.out();
        if (from.type == to.type) return move_blocks(stream, from, to);
        if (is_encodable(to.type)) return launch_each(stream, to.elements() / unit_elements, EncodeBlocks{from, to});
        if (info(from.type).quantized) return launch_each(stream, to.elements() / 8, DecodeElements{from, to});
        launch_each(stream, to.elements(), CastElements{from, to});
    }};

inline bool has_countable_result(const Step& step) {
    return is_countable(step.out());
}

inline constexpr OpKernel repeat_kernel{has_countable_result, [](const Step& step, const Stream& stream) {
                                            move_blocks(stream, step.in(0), step.out(), true);
                                        }};

inline constexpr OpKernel concat_kernel{
    has_countable_result, [](const Step& step, const Stream& stream) {
        const int axis = step.parameters<ir::Concat>().axis;
        device::View part = step.out();
        for (const device::View& input : {step.in(0), step.in(1)}) {
            part.shape = input.shape;
            move_blocks(stream, input, part);
            part.data += part.shape[axis] / (axis == 0 ? info(part.type).block_elements : 1) * part.strides[axis];
        }
    }};

/// Integers must not pass through floats.
struct GetIntegerRows {
    Tensor table;
    Tensor out;
    Indices indices;

    __device__ void operator()(int index) const {
        const Place place = out.place_of(index);
        const int row = indices(place[1], place[2], place[3]);
        if (row >= 0) put(out.address(place), at<int32_t>(table.address({place[0], row, place[2], place[3]})));
    }
};

inline constexpr OpKernel get_rows_kernel{
    [](const Step& step) {
        return (is_readable(step.in(0).type) || step.in(0).type == Type::i32) && is_countable(step.out());
    },
    [](const Step& step, const Stream& stream) {
        const device::View table = step.in(0);
        const Indices indices = indices_of(step.in(1), table.shape[1], stream);
        if (table.type != Type::i32) return decode_rows(stream, table, step.out(), indices);
        launch_each(stream, step.out().elements(), GetIntegerRows{table, step.out(), indices});
    }};

/// Where the values of a SetRows go.
struct RowChoice {
    Tensor values;
    Indices indices;

    /// The place in the table of an element of the values. Its row is -1 if the index lies outside the table.
    __device__ Place target_of(int element) const {
        Place place = values.place_of(element);
        place[1] =
            indices(place[1], wrapped(place[2], indices.tensor.shape[1]), wrapped(place[3], indices.tensor.shape[2]));
        return place;
    }
};

inline RowChoice row_choice(const Step& step, const ir::Op& set_rows, const Stream& stream) {
    return {step.view(set_rows.inputs[0]),
            indices_of(step.view(set_rows.inputs[1]), step.view(set_rows.output).shape[1], stream)};
}

/// The SetRows, if any, that a fused step ends in.
struct FusedStore {
    Tensor table;
    RowChoice choice;

    static bool accepts(const Step& step, const ir::Op* set_rows) {
        return set_rows == nullptr || is_float(step.view(set_rows->output).type);
    }

    FusedStore() = default;
    FusedStore(const Step& step, const ir::Op* set_rows, const Stream& stream) {
        if (set_rows == nullptr) return;
        table = step.view(set_rows->output);
        choice = row_choice(step, *set_rows, stream);
    }

    /// For an element of the values. Null if its index lies outside the table.
    __device__ std::byte* address_of(int element) const {
        const Place place = choice.target_of(element);
        return place[1] >= 0 ? table.address(place) : nullptr;
    }
};

struct SetRows {
    RowChoice choice;
    Tensor table;
    int block_elements;

    __device__ void operator()(int index) const {
        const Place place = choice.values.place_of(index * block_elements);
        Place target = choice.target_of(index * block_elements);
        if (target[1] < 0) return;
        if (block_elements == 1) return table.store(target, choice.values.load(place));
        target[0] /= block_elements;
        encode(choice.values, place, table.type, table.address(target));
    }
};

inline constexpr OpKernel set_rows_kernel{
    [](const Step& step) {
        return (is_float(step.out().type) || is_encodable(step.out().type)) && is_countable(step.in(0));
    },
    [](const Step& step, const Stream& stream) {
        const device::View table = step.out();
        const auto block_elements = static_cast<int>(info(table.type).block_elements);
        launch_each(stream, step.in(0).elements() / block_elements,
                    SetRows{row_choice(step, step.ops.front(), stream), table, block_elements});
    }};

}  // namespace tenon::cuda
