#pragma once

#include "backends/cuda/module/kernels/movement.cuh"
#include "backends/cuda/module/kernels/norm.cuh"
#include "backends/cuda/module/kernels/rope.cuh"

namespace tenon::cuda {

/// A block normalises one head, turns it, and perhaps stores it in a cache.
struct NormAndRotate {
    NormedRows in;
    Rotation rotation;
    /// Without bytes if there is a table to store in.
    Tensor out;
    FusedStore store;

    __device__ void write(Place place, int element, float value) const {
        place[0] = element;
        if (!store.table) return out.store(place, value);
        std::byte* const target = store.address_of(block_index() * out.shape[0] + element);
        if (target != nullptr) store_scalar(store.table.type, target, value);
    }

    __device__ void operator()() const {
        const NormedRows::Row row = in.measure(block_index());
        for (int pair = thread_index(); pair < rotation.pairs_per_row; pair += thread_count()) {
            const std::array<int, 2> elements = rotation.elements_of(pair);
            std::array<float, 2> values{in.element(row, elements[0]), in.element(row, elements[1])};
            if (pair < rotation.turned_pairs) {
                values = rotation.turn(rotation.read(pair, row.place[2]))(values[0], values[1]);
            }
            write(row.place, elements[0], values[0]);
            write(row.place, elements[1], values[1]);
        }
    }
};

inline constexpr OpKernel normed_rope_kernel{
    [](const Step& step) {
        const ir::NormedRope form = ir::read_normed_rope(step.ops);
        const device::View x = step.view(form.norm.input);
        return accepts_norm(step, form.norm) && step.view(form.rope->output).shape == x.shape && x.shape[0] % 2 == 0 &&
               form.rope->operation.as<ir::Rope>().offset == 0 && is_countable(x) &&
               FusedStore::accepts(step, form.set_rows);
    },
    [](const Step& step, const Stream& stream) {
        const ir::NormedRope form = ir::read_normed_rope(step.ops);
        const device::View out = step.view(form.rope->output);
        launch(stream, out.rows(), threads_for(out.shape[0] / 2),
               NormAndRotate{normed_rows(step, form.norm), {step, *form.rope}, out, {step, form.set_rows, stream}});
    }};

}  // namespace tenon::cuda
