#pragma once

#include "backends/cpu/kernels.h"

// What the files of this folder give to the table.
namespace tenon::cpu::TENON_ISA {

RowKernels row_kernels();
Widen widen(Type type);
Narrow narrow(Type type);
void weighted_sum(const float* const* rows, const float* weights, int64_t terms, float* out, int64_t count);
void sum_of_products(const float* const* a, const float* const* b, int64_t terms, float* out, int64_t count);
void add_to_doubles(const float* x, double* sums, int64_t count);
double sum_in_doubles(const float* x, int64_t count);
void balance(const Sinkhorn& op, const float* x, int64_t x_stride, float* out, int64_t rows);
int64_t find_at_least(const float* x, float bound, int32_t* indices, int64_t count);
void count_earlier(const float* x, bool descending, int32_t* counts, int64_t count);
void transpose_rows(const float* x, int64_t x_stride, float* out, int64_t out_stride, int64_t rows, int64_t count);
void copy_rows(const std::byte* x, int64_t x_stride, std::byte* out, int64_t out_stride, int64_t rows, int64_t bytes);

const ProductKernels* float_product(const TypeInfo& type, int64_t length, int64_t columns);
const ProductKernels* plain_product();
const ProductKernels* quantized_product(const TypeInfo& type);

int64_t group_workspace_bytes(int64_t key_length, int64_t value_length);
bool attend_group(const Attention& attention, Query* queries, int count, std::byte* workspace);
void join_span(Query& query, const Query& next, int64_t value_length);

int32_t largest_row(const int32_t* key_rows, int64_t count);

extern const int index_keys;
void score_for_index(const IndexQuery& query, const float* keys, float* scores);

extern const int tile_queries;
int64_t tile_workspace_bytes(int64_t key_length, int64_t value_length);
bool attend_tile(const Attention& attention, Query* queries, int count, std::byte* workspace);

void selective_scan(const SelectiveScan& scan);
void linear_attention(const LinearAttention& scan);
void rwkv7(const Rwkv7Scan& scan);
RecurrentKernels recurrent_kernels();
TrainingKernels training_kernels();
PeakKernels peak_kernels();

Kernels kernels();

}  // namespace tenon::cpu::TENON_ISA
