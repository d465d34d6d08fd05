#include "backends/cpu/simd/parts.h"

namespace tenon::cpu::TENON_ISA {
namespace {

const ProductKernels* product(const TypeInfo& type, int64_t length, int64_t columns) {
    return type.quantized ? quantized_product(type) : float_product(type, length, columns);
}

int64_t attention_workspace_bytes(int64_t key_length, int64_t value_length) {
    const int64_t group = group_workspace_bytes(key_length, value_length);
    const int64_t tile = tile_workspace_bytes(key_length, value_length);
    return group > tile ? group : tile;
}

}  // namespace

Kernels kernels() {
    return {TENON_ISA_NAME,
            row_kernels(),
            product,
            plain_product(),
            {attention_workspace_bytes, attend_group, attend_tile, tile_queries, join_span, largest_row,
             score_for_index, index_keys},
            recurrent_kernels(),
            training_kernels(),
            peak_kernels()};
}

}  // namespace tenon::cpu::TENON_ISA
