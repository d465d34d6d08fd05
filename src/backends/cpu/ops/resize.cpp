// Resize: the source rows are blended as vectors, and then the places along that one row.

#include "backends/cpu/ops/rows.h"
#include "ir/sampler.h"

namespace tenon::cpu {
namespace {

/// The taps of every place along one axis.
struct TapTable {
    TapTable(const ir::Sampler& sampler, int64_t places) {
        for (int64_t place = 0; place < places; ++place) {
            for (const auto [source, weight] : sampler.taps(place)) {
                sources.push_back(source);
                weights.push_back(static_cast<float>(weight));
            }
            starts.push_back(std::ssize(sources));
            most = std::max(most, starts[place + 1] - starts[place]);
        }
    }

    std::vector<int64_t> starts{0};
    std::vector<int64_t> sources;
    std::vector<float> weights;
    int64_t most = 0;
};

class Resizing {
public:
    explicit Resizing(const BoundStep& step)
        : op_(step.op().operation.as<ir::Resize>()),
          image_(step.input(0)),
          out_(step.output()),
          across_(sampler(0), out_.shape[0]),
          down_(sampler(1), out_.shape[1]),
          kernels_(step.kernels.rows) {}

    int64_t workspace_bytes() const { return pointer_bytes() + row_bytes(Type::f32, image_.shape[0]); }
    int64_t element_cost() const { return 16 * across_.most + 4 * down_.most; }

    void run(const RowIndex& row, std::byte* workspace) const {
        auto* const rows = reinterpret_cast<const float**>(workspace);
        const int64_t first = down_.starts[row.i1];
        const int64_t terms = down_.starts[row.i1 + 1] - first;
        const int64_t channel = sampler(2).nearest(row.i2);
        const int64_t image = sampler(3).nearest(row.i3);
        for (int64_t i = 0; i < terms; ++i) rows[i] = image_.row<float>(down_.sources[first + i], channel, image);

        float* const results = row.in(out_);
        const int64_t places = out_.shape[0];
        if (op_.filter == ir::ResizeFilter::nearest) {
            std::ranges::transform(across_.sources, results, [line = rows[0]](int64_t source) { return line[source]; });
            return;
        }
        auto* const line = reinterpret_cast<float*>(workspace + pointer_bytes());
        kernels_.weighted_sum(rows, down_.weights.data() + first, terms, line, image_.shape[0]);
        for (int64_t place = 0, tap = 0; place < places; ++place) {
            float value = 0;
            for (; tap < across_.starts[place + 1]; ++tap) value += line[across_.sources[tap]] * across_.weights[tap];
            results[place] = value;
        }
    }

private:
    ir::Sampler sampler(int axis) const { return {op_, axis, image_.shape[axis]}; }
    int64_t pointer_bytes() const { return down_.most * int64_t{sizeof(const float*)}; }

    ir::Resize op_;
    View image_;
    View out_;
    TapTable across_;
    TapTable down_;
    const RowKernels& kernels_;
};

void add_resize(const BoundStep& step, Phases& phases) {
    const auto resizing = std::make_shared<const Resizing>(step);
    phases.push_back(
        each_row(step.output().shape, resizing->element_cost(), resizing->workspace_bytes(),
                 [resizing](const RowIndex& row, Worker& worker) { resizing->run(row, worker.workspace); }));
}

}  // namespace

const OpKernel resize_kernel{[](const StepLayout& step) { return step.all_have_float_rows(); }, add_resize};

}  // namespace tenon::cpu
