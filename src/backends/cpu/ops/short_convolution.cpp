// SsmConv, alone or fused with the joining of its tokens.

#include <algorithm>

#include "backends/cpu/ops/activation.h"
#include "backends/cpu/ops/rows.h"
#include "base/arithmetic.h"
#include "ir/fusion.h"

namespace tenon::cpu {
namespace {

constexpr int64_t float_bytes = sizeof(float);

/// The input has a row for each channel and the output one for each token, so a block is transposed and then filtered.
void add_convolution(const BoundStep& step, Phases& phases) {
    const View x = step.input(0);
    const View kernel = step.input(1);
    const View out = step.output();
    const int64_t taps = kernel.shape[0];
    // The input's block stays in the second-level cache, and its rows are long enough to stream.
    constexpr int64_t block_channels = 64;
    const int64_t block_tokens = std::min<int64_t>(out.shape[1], 512);
    const ir::Shape blocks{block_channels * (block_tokens + 16), divide_up(out.shape[1], block_tokens),
                           divide_up(out.shape[0], block_channels), out.shape[2]};
    const int64_t workspace_bytes = row_bytes(Type::f32, block_channels * (block_tokens + 2 * taps));

    phases.push_back(
        each_row(blocks, 16, workspace_bytes, [=, kernels = &step.kernels](const RowIndex& block, Worker& worker) {
            const int64_t token = block.i1 * block_tokens;
            const int64_t tokens = std::min(block_tokens, out.shape[1] - token);
            const int64_t channel = block.i2 * block_channels;
            const int64_t channels = std::min(block_channels, out.shape[0] - channel);
            float* const weights = worker.floats();
            float* const inputs = weights + taps * block_channels;
            kernels->rows.transpose(kernel.row<float>(channel, 0, 0), float_stride(kernel, 1), weights, block_channels,
                                    taps, channels);
            kernels->rows.transpose(x.row<float>(channel, block.i3, 0) + token, float_stride(x, 1), inputs,
                                    block_channels, tokens + taps - 1, channels);
            for (int64_t i = 0; i < tokens; ++i) {
                kernels->recurrent.filter({inputs + i * block_channels, block_channels}, {weights, block_channels},
                                          taps, out.row<float>(token + i, block.i3, 0) + channel, channels);
            }
        }));
}

/// The floats from one sequence to the next in a copy of `floats` for each, if each one's are consecutive.
std::optional<int64_t> sequence_stride(const ir::Layout& copy, int64_t floats) {
    if (copy.type != Type::f32) return std::nullopt;
    if (copy.is_dense()) return floats;
    const std::optional<int64_t> stride = even_row_stride(copy);
    if (!stride || copy.shape[0] != floats || !copy.has_dense_rows()) return std::nullopt;
    return *stride / float_bytes;
}

bool accepts_fused(const StepLayout& step) {
    const ir::ShortConvolution form = ir::read_short_convolution(step.ops);
    const ir::Layout& fresh = step.layout(form.fresh);
    const ir::Layout& out = step.layout(form.output);
    const int64_t taps = step.layout(form.taps).shape[0];
    const auto is_state = [&](const ir::Op* copy) {
        return step.layout(copy->inputs[0]).shape[0] == taps - 1 &&
               sequence_stride(step.layout(copy->output), (taps - 1) * out.shape[0]);
    };
    return step.layout(form.earlier).shape[0] == taps - 1 && fresh.type == Type::f32 &&
           fresh.strides[1] == float_bytes &&
           out.shape == ir::Shape{fresh.shape[1], fresh.shape[0], fresh.shape[2], 1} &&
           std::ranges::all_of(std::array{form.earlier, form.taps, form.bias, form.output},
                               [&](ir::TensorId id) { return step.has_float_rows(id); }) &&
           (form.bias == ir::none || step.layout(form.bias).shape == ir::Shape{out.shape[0], 1, 1, 1}) &&
           (!form.activation || activation_of(form.activation->function)) && std::ranges::all_of(form.copies, is_state);
}

/// An item is all the tokens of a few channels. New tokens are read where they lie, with a row for each, and from the
/// last to the first, so that results can replace them.
class FusedConvolution final : public Phase {
public:
    FusedConvolution(const BoundStep& step, const ir::ShortConvolution& form)
        : FusedConvolution(step, form, step.layout(form.output).shape, step.layout(form.earlier).shape[0]) {}

    FusedConvolution(const BoundStep& step, const ir::ShortConvolution& form, const ir::Shape& shape, int64_t history)
        : Phase(divide_up(shape[0], item_channels) * shape[2], 16 * item_channels * (shape[1] + history),
                (3 * history + 1) * block_channels * float_bytes),
          kernels_(&step.kernels),
          earlier_(step.view(form.earlier)),
          fresh_(step.view(form.fresh)),
          taps_(step.view(form.taps)),
          out_(step.view(form.output)),
          bias_(reinterpret_cast<const float*>(step.view(form.bias).data)),
          activation_(form.activation ? *activation_of(form.activation->function) : Activation::identity),
          history_(history) {
        for (const ir::Op* copy : form.copies) {
            const View to = step.view(copy->output);
            const int64_t offset =
                step.program.tensors[copy->inputs[0]].offset - step.program.tensors[step.op().output].offset;
            states_.push_back({offset / float_bytes, reinterpret_cast<float*>(to.data),
                               *sequence_stride(to, history_ * out_.shape[0])});
        }
    }

    void run(int64_t first, int64_t end, Worker& worker) const override {
        const int64_t sequence_items = divide_up(out_.shape[0], item_channels);
        while (first < end) {
            const int64_t channel = first % sequence_items * item_channels;
            const int64_t channels = std::min({(end - first) * item_channels, block_channels, out_.shape[0] - channel});
            convolve(first / sequence_items, channel, channels, worker);
            first += divide_up(channels, item_channels);
        }
    }

private:
    static constexpr int64_t item_channels = 64;
    static constexpr int64_t block_channels = 16 * item_channels;

    void convolve(int64_t sequence, int64_t channel, int64_t channels, Worker& worker) const {
        float* const weights = worker.floats();
        // The earlier tokens, and as many new ones.
        float* const seam = weights + (history_ + 1) * block_channels;
        const TokenRows fresh{fresh_.row<float>(channel, sequence, 0), float_stride(fresh_, 0)};
        const auto from_token = [&](int64_t joined) {
            return joined < history_ ? TokenRows{seam + joined * block_channels, block_channels}
                                     : TokenRows{fresh.data + (joined - history_) * fresh.stride, fresh.stride};
        };

        const RowKernels& rows = kernels_->rows;
        rows.transpose(taps_.row<float>(channel, 0, 0), float_stride(taps_, 1), weights, block_channels, history_ + 1,
                       channels);
        rows.transpose(earlier_.row<float>(channel, sequence, 0), float_stride(earlier_, 1), seam, block_channels,
                       history_, channels);
        for (int64_t i = 0; i < std::min(history_, out_.shape[1]); ++i)
            std::copy_n(fresh.data + i * fresh.stride, channels, seam + (history_ + i) * block_channels);
        for (const State& state : states_) {
            const TokenRows kept = from_token(state.first_token);
            rows.transpose(kept.data, kept.stride, state.data + sequence * state.sequence_stride + channel * history_,
                           history_, channels, history_);
        }
        for (int64_t token = out_.shape[1]; token-- > 0;) {
            float* const out = out_.row<float>(token, sequence, 0) + channel;
            if (token >= 2 * history_ + 4) {
                // The hardware's prefetcher does not follow from row to row.
                const float* const soon = fresh.data + (token - history_ - 4) * fresh.stride;
                for (int64_t i = 0; i < channels; i += 16) __builtin_prefetch(soon + i, 1, 2);
            }
            kernels_->recurrent.filter(from_token(token), {weights, block_channels}, history_ + 1, out, channels);
            if (bias_ != nullptr) rows.combine(Arithmetic::add, out, bias_ + channel, out, channels);
            if (activation_ != Activation::identity) rows.activate(activation_, out, nullptr, out, channels);
        }
    }

    struct State {
        int64_t first_token;
        float* data;
        int64_t sequence_stride;
    };

    const Kernels* kernels_;
    View earlier_;
    View fresh_;
    View taps_;
    View out_;
    const float* bias_;
    Activation activation_;
    int64_t history_;
    std::vector<State> states_;
};

void add_fused(const BoundStep& step, Phases& phases) {
    phases.push_back(std::make_unique<FusedConvolution>(step, ir::read_short_convolution(step.ops)));
}

}  // namespace

const OpKernel ssm_conv_kernel{[](const StepLayout& step) { return step.all_have_float_rows(); }, add_convolution};
const OpKernel short_convolution_kernel{accepts_fused, add_fused};

}  // namespace tenon::cpu
