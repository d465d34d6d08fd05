#include "device/work.h"

#include <algorithm>

#include "ir/fusion.h"

namespace tenon::device {

double multiply_adds(const ir::Program& program, const ir::Op& op) {
    const ir::Operation& operation = op.operation;
    const ir::Tensor& out = program.tensors[op.output];
    const auto in = [&](int index) -> const ir::Tensor& { return program.tensors[op.inputs[index]]; };
    const auto each_sums = [&](int64_t terms) { return static_cast<double>(out.elements()) * terms; };
    if (out.empty()) return 0;
    if (operation.is<ir::MulMat>() || operation.is<ir::MulMatId>() || operation.is<ir::SolveTriangular>()) {
        return each_sums(in(0).shape[0]);
    }
    if (operation.is<ir::OutProd>()) return each_sums(in(0).shape[1]);
    if (operation.is<ir::FlashAttention>()) return each_sums(2 * ir::read_attention({&op, 1})->key_count(program));
    if (operation.is<ir::FlashAttentionBack>()) return 5. * in(0).elements() * in(1).shape[1];
    if (operation.is<ir::ExpertsBack>()) return static_cast<double>(in(0).elements()) * out.shape[0];
    if (operation.is<ir::GatedDeltaNetBack>()) return 12. * in(2).elements() * in(2).shape[0];
    if (operation.is<ir::LightningIndexer>()) return each_sums(in(0).shape[0] * in(0).shape[1]);
    if (operation.is<ir::DepthwiseConv2d>()) return each_sums(in(0).shape[0] * in(0).shape[1]);
    if (operation.is<ir::Conv2d>() || operation.is<ir::ConvTranspose2d>()) {
        return each_sums(in(0).elements() / out.shape[2]);
    }
    if (operation.is<ir::ConvTranspose1d>()) return each_sums(in(0).elements() / out.shape[1]);
    if (operation.is<ir::Conv3d>())
        return each_sums(in(0).elements() / in(0).shape[3] * operation.as<ir::Conv3d>().channels);
    if (operation.is<ir::SsmScan>()) return 4. * in(1).elements() * in(0).shape[0];
    if (operation.is<ir::GatedDeltaNet>() || operation.is<ir::RwkvWkv6>() || operation.is<ir::RwkvWkv7>() ||
        operation.is<ir::GatedLinearAttention>()) {
        return 4. * in(2).elements() * in(2).shape[0];
    }
    return 0;
}

double work_of(const ir::Program& program, const ir::Op& op) {
    // Processors do about this many multiply-adds in the time that an element takes through memory.
    constexpr double element_work = 16;
    const int64_t written = op.operation.is<ir::SetRows>() ? 0 : program.tensors[op.output].elements();
    const bool reads_all = op.inputs[0] != ir::none && !op.operation.is<ir::GetRows>() && !op.operation.is<ir::Fill>();
    const double products = multiply_adds(program, op);
    const int64_t read = reads_all && products == 0 ? program.tensors[op.inputs[0]].elements() : 0;
    return products + element_work * static_cast<double>(std::max(written, read));
}

}  // namespace tenon::device
