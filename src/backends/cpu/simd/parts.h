#pragma once

#include "backends/cpu/kernels.h"

// What the files of this folder give to the table.
namespace tenon::cpu::TENON_ISA {

RowKernels row_kernels();

const ProductKernels* float_product(const TypeInfo& type);
const ProductKernels* quantized_product(const TypeInfo& type);

int64_t group_workspace_bytes(int64_t key_length, int64_t value_length);
void attend_group(const Attention& attention, Query* queries, int count, std::byte* workspace);

extern const int tile_queries;
int64_t tile_workspace_bytes(int64_t key_length, int64_t value_length);
bool attend_tile(const Attention& attention, Query* queries, int count, std::byte* workspace);

PeakKernels peak_kernels();

Kernels kernels();

}  // namespace tenon::cpu::TENON_ISA
