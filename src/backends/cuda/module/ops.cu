// The kernel table. All the kernels are compiled here, because nvcc reads the headers anew for each architecture.

#include "backends/cuda/module/kernels/attention.cuh"
#include "backends/cuda/module/kernels/convolution.cuh"
#include "backends/cuda/module/kernels/hyper_connection.cuh"
#include "backends/cuda/module/kernels/image.cuh"
#include "backends/cuda/module/kernels/normed_rope.cuh"
#include "backends/cuda/module/kernels/peak.cuh"
#include "backends/cuda/module/kernels/projection.cuh"
#include "backends/cuda/module/kernels/recurrent.cuh"
#include "backends/cuda/module/kernels/reduce.cuh"
#include "backends/cuda/module/kernels/sparse_attention.cuh"
#include "types/codebooks.h"

namespace tenon::cuda {
namespace {

template <class... Ops>
bool is_one_of(const ir::Operation& operation) {
    return (operation.is<Ops>() || ...);
}

const OpKernel* kernel_of_form(const ir::Op& first) {
    const ir::Operation& op = first.operation;
    if (first.fusion == ir::Fusion::attention || op.is<ir::FlashAttention>()) return &attention_kernel;
    if (first.fusion == ir::Fusion::normed_rope) return &normed_rope_kernel;
    if (first.fusion == ir::Fusion::head_projection) return &projection_kernel;
    if (first.fusion == ir::Fusion::projection || is_one_of<ir::MulMat, ir::MulMatId>(op)) return &projection_kernel;
    if (first.fusion != ir::Fusion::unfused && first.fusion != ir::Fusion::scaled_norm) return nullptr;
    if (is_one_of<ir::Add, ir::Sub, ir::Mul, ir::Div>(op)) return &arithmetic_kernel;
    if (is_one_of<ir::Norm, ir::RmsNorm>(op)) return &norm_kernel;
    if (is_one_of<ir::SumRows, ir::Mean>(op)) return &sum_rows_kernel;
    if (is_one_of<ir::Argsort, ir::TopK>(op)) return &sort_kernel;
    if (is_one_of<ir::Conv2d, ir::Conv3d, ir::ConvTranspose1d, ir::ConvTranspose2d>(op)) return &convolution_kernel;
    if (is_one_of<ir::Im2Col, ir::Im2Col3d>(op)) return &im2col_kernel;
    switch (op.id()) {
        case ir::OpIdOf<ir::Copy>::value: return &copy_kernel;
        case ir::OpIdOf<ir::Repeat>::value: return &repeat_kernel;
        case ir::OpIdOf<ir::Concat>::value: return &concat_kernel;
        case ir::OpIdOf<ir::GetRows>::value: return &get_rows_kernel;
        case ir::OpIdOf<ir::SetRows>::value: return &set_rows_kernel;
        case ir::OpIdOf<ir::AddId>::value: return &add_id_kernel;
        case ir::OpIdOf<ir::Scale>::value: return &map_kernel<ir::Scale>;
        case ir::OpIdOf<ir::Clamp>::value: return &map_kernel<ir::Clamp>;
        case ir::OpIdOf<ir::Fill>::value: return &map_kernel<ir::Fill>;
        case ir::OpIdOf<ir::Unary>::value: return &map_kernel<ir::Unary>;
        case ir::OpIdOf<ir::Glu>::value: return &glu_kernel;
        case ir::OpIdOf<ir::L2Norm>::value: return &l2_norm_kernel;
        case ir::OpIdOf<ir::SoftMax>::value: return &softmax_kernel;
        case ir::OpIdOf<ir::Rope>::value: return &rope_kernel;
        case ir::OpIdOf<ir::SsmConv>::value: return &ssm_conv_kernel;
        case ir::OpIdOf<ir::GatedDeltaNet>::value: return &delta_rule_kernel;
        case ir::OpIdOf<ir::SsmScan>::value: return &ssm_scan_kernel;
        case ir::OpIdOf<ir::DepthwiseConv2d>::value: return &depthwise_kernel;
        case ir::OpIdOf<ir::Col2Im1d>::value: return &col2im_kernel;
        case ir::OpIdOf<ir::Pool>::value: return &element_kernel<PoolWindow>;
        case ir::OpIdOf<ir::Resize>::value: return &element_kernel<ResizedPixel>;
        case ir::OpIdOf<ir::Pad>::value: return &element_kernel<PaddedElement>;
        case ir::OpIdOf<ir::Roll>::value: return &element_kernel<RolledElement>;
        case ir::OpIdOf<ir::TimestepEmbedding>::value: return &element_kernel<TimestepElement>;
        case ir::OpIdOf<ir::GroupNorm>::value: return &group_norm_kernel;
        case ir::OpIdOf<ir::HyperConnectionWeights>::value: return &mixing_weights_kernel;
        case ir::OpIdOf<ir::HyperConnectionRead>::value: return &read_streams_kernel;
        case ir::OpIdOf<ir::HyperConnectionWrite>::value: return &write_streams_kernel;
        case ir::OpIdOf<ir::LightningIndexer>::value: return &indexer_kernel;
        case ir::OpIdOf<ir::TopKMask>::value: return &top_k_mask_kernel;
        default: return nullptr;
    }
}

bool is_addressable(const ir::Tensor& tensor) {
    int64_t address_bits = tensor.offset;
    for (int axis = 0; axis < ir::max_dims; ++axis) address_bits |= tensor.shape[axis] > 1 ? tensor.strides[axis] : 0;
    return address_bits % alignment_of(tensor.type) == 0 && std::max(tensor.shape[0], tensor.rows()) <= most_items;
}

/// What every kernel needs.
bool has_usable_operands(const Step& step) {
    const bool takes_empty_inputs = is_one_of<ir::Concat, ir::SetRows>(step.operation());
    const auto is_usable = [&](ir::TensorId id) {
        return id == ir::none ||
               (step.view(id).empty() ? takes_empty_inputs : is_addressable(step.program.tensors[id]));
    };
    return std::all_of(step.ops.begin(), step.ops.end(), [&](const ir::Op& op) {
        // A fused kernel keeps its intermediates as F32.
        const bool has_any_type = step.ops.size() == 1 || op.operation.is<ir::SetRows>();
        return (has_any_type || step.view(op.output).type == Type::f32) && is_usable(op.output) &&
               std::all_of(op.inputs.begin(), op.inputs.end(), is_usable);
    });
}

constexpr OpKernel nothing_to_do{nullptr, [](const Step& /*step*/, const Stream& /*stream*/) {}};

}  // namespace

const OpKernel* kernel_for(const Step& step) {
    const OpKernel* const kernel = kernel_of_form(step.ops.front());
    if (kernel == nullptr) return nullptr;
    if (step.ops.size() == 1 && step.out().empty()) return &nothing_to_do;
    return has_usable_operands(step) && kernel->accepts(step) ? kernel : nullptr;
}

void enqueue_codebooks(cudaStream_t stream) {
    const auto copy = [&](size_t offset, const auto& book) {
        check(cudaMemcpyToSymbolAsync(codebooks, book.entries, sizeof book.entries, offset, cudaMemcpyHostToDevice,
                                      stream),
              "take the codebooks");
    };
    copy(offsetof(Codebooks, iq1), iq1_codebook);
    copy(offsetof(Codebooks, iq2_xxs), iq2_xxs_codebook);
    copy(offsetof(Codebooks, iq2_xs), iq2_xs_codebook);
    copy(offsetof(Codebooks, iq2_s), iq2_s_codebook);
    copy(offsetof(Codebooks, iq3_xxs), iq3_xxs_codebook);
    copy(offsetof(Codebooks, iq3_s), iq3_s_codebook);
}

double enqueue_peak(const Stream& stream, Peak peak, int threads, void* memory, size_t bytes) {
    const int blocks = divide_up(threads, most_threads);
    if (peak == Peak::read) {
        const auto count = static_cast<int64_t>(bytes / sizeof(uint4));
        launch(stream, blocks, most_threads, ReadPeak{static_cast<uint4*>(memory), count});
        return static_cast<double>(count * sizeof(uint4));
    }
    const double instructions = 1.0 * blocks * most_threads * MultiplyPeak<int>::chains * MultiplyPeak<int>::rounds;
    if (peak == Peak::int8) {
        launch(stream, blocks, most_threads, MultiplyPeak<int>{static_cast<int*>(memory), 0});
        return 4 * instructions;
    }
    launch(stream, blocks, most_threads, MultiplyPeak<float>{static_cast<float*>(memory), 0});
    return instructions;
}

}  // namespace tenon::cuda
