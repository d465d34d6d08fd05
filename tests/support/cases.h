#pragma once

#include "support/trial.h"

// Each adds ops of random shapes, strides and types to a trial, and keeps their results.
namespace tenon::testing::cases {

void arithmetic(Trial& trial);
void scale(Trial& trial);
void norms(Trial& trial);
void scaled_norm(Trial& trial);
void soft_max(Trial& trial);
void rope(Trial& trial);
void activation(Trial& trial, ir::UnaryFunction function);
void gated_unit(Trial& trial, ir::GluFunction function);
void converting_copy(Trial& trial);
void transposing_copy(Trial& trial);
void concat(Trial& trial);
void get_rows(Trial& trial);
void set_rows(Trial& trial);
void product(Trial& trial, Type type);
void batched_product(Trial& trial, Type type);
void expert_product(Trial& trial, Type type);
void ssm_conv(Trial& trial);
void gated_delta_net(Trial& trial);
void attention_over_listed_rows(Trial& trial);
void lightning_indexer(Trial& trial);
void hyper_connection(Trial& trial);
void col2im(Trial& trial);
void attention_over_masked_garbage(Trial& trial);
/// A norm, then products of its result with biases or residuals, and perhaps a gate.
void projection(Trial& trial, std::initializer_list<Type> types);
/// Queries, keys and values as a model makes them: the first two are turned, and the last two stored in caches.
void head_projection(Trial& trial, Type type, int64_t tokens);
/// Queries and keys that are normalised by head before they are turned.
void normed_heads(Trial& trial);
void attention(Trial& trial, int64_t queries, int64_t keys);
void attention_from_products(Trial& trial, int64_t queries, int64_t keys);

/// Whole numbers whose every block reaches 127 and keeps to `trial.code_depth()`, so that rounding them to 8 bits loses
/// nothing. That leaves no error for a fault in a kernel to hide behind.
ir::TensorId exact_activations(Trial& trial, const ir::Shape& shape, Type type = Type::f32);

/// Sums that are far beyond F16's range and 16-bit integers', with weights of this type.
void large_sums(Trial& trial, Type type, int64_t columns);

}  // namespace tenon::testing::cases
