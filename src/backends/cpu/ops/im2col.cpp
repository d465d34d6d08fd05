// Im2Col and Im2Col3d: a convolution's panels of patches, transposed into rows.

#include "backends/cpu/ops/patches.h"
#include "base/arithmetic.h"

namespace tenon::cpu {
namespace {

bool accepts(const StepLayout& step) {
    const ir::Layout& out = step.layout(step.op().output);
    return step.input_layout(1).type == Type::f32 && out.is_dense() && step.kernels.rows.narrow(out.type) != nullptr;
}

Patches patches_of(const BoundStep& step) {
    const ir::Operation& operation = step.op().operation;
    const ir::Shape& out = step.layout(step.op().output).shape;
    if (operation.is<ir::Im2Col3d>()) {
        const auto op = operation.as<ir::Im2Col3d>();
        const Volumes image(step.input(1), 3, op.channels);
        return {image, op.slides, Volumes(step.input(0), 3).size, {out[1], out[2], out[3] / image.count}, step.kernels};
    }
    const auto op = operation.as<ir::Im2Col>();
    const int dimensions = op.two_dimensional ? 2 : 1;
    return {Volumes(step.input(1), dimensions),
            {op.x, op.two_dimensional ? op.y : ir::Slide{}, {}},
            Volumes(step.input(0), dimensions).size,
            {out[1], op.two_dimensional ? out[2] : 1, 1},
            step.kernels};
}

void add_im2col(const BoundStep& step, Phases& phases) {
    const Patches patches = patches_of(step);
    const View out = step.output();
    const int64_t lanes = step.kernels.plain_product->panel_rows;
    const int64_t panel_floats = lanes * patches.stretch_channels() * patches.channel_taps();
    const ir::Shape panels{lanes * out.shape[0], divide_up(patches.place_count(), lanes), patches.image.count, 1};
    const Narrow narrow = step.kernels.rows.narrow(out.type);
    phases.push_back(
        each_row(panels, 12, row_bytes(Type::f32, 2 * panel_floats), [=](const RowIndex& panel, Worker& worker) {
            const int64_t first = panel.i1 * lanes;
            const int64_t count = std::min(lanes, patches.place_count() - first);
            const int64_t pitch = row_bytes(out.type, out.shape[0]);
            std::byte* rows = out.data + (panel.i2 * patches.place_count() + first) * pitch;
            float* const by_place = worker.floats() + panel_floats;
            for (int64_t channel = 0; channel < patches.image.channels; channel += patches.stretch_channels()) {
                const int64_t channels = std::min(patches.stretch_channels(), patches.image.channels - channel);
                const int64_t length = channels * patches.channel_taps();
                patches.gather(patches.image.channel(panel.i2, channel), channels, first, count, worker.floats());
                patches.kernels.rows.transpose(worker.floats(), lanes, by_place, length, count, length);
                for (int64_t i = 0; i < count; ++i) narrow(by_place + i * length, rows + i * pitch, length);
                rows += row_bytes(out.type, length);
            }
        }));
}

}  // namespace

const OpKernel im2col_kernel{accepts, add_im2col};

}  // namespace tenon::cpu
