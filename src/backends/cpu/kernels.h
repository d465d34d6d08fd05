#pragma once

#include <cstddef>
#include <cstdint>

#include "ir/ops/unary_function.h"
#include "types/type.h"

// The inner loops of the CPU back end, as a table of functions. The folder simd/ is compiled once for each
// instruction set, and each compilation gives one table. All results depend on the arguments alone.
namespace tenon::cpu {

using Widen = void (*)(const void* source, float* values, int64_t count);
using Narrow = void (*)(const float* values, void* destination, int64_t count);

/// `larger` gives the second operand if either is a NaN.
enum class Arithmetic { add, subtract, multiply, divide, larger };
enum class Activation { identity, relu, sigmoid, silu, gelu, gelu_erf, gelu_quick };

struct Normalization {
    /// What a row is divided by: the root of its mean square, its standard deviation, or its length.
    enum class Kind { rms, centered, length };

    Kind kind;
    float epsilon;
    /// Either may be null.
    const float* weight;
    const float* bias;
};

struct CappedGate {
    float limit;
    float alpha;
    float shift;
};

/// ir::HyperConnectionWeights.
struct Sinkhorn {
    static constexpr int64_t most_side = 15;

    int64_t side;
    int iterations;
    float epsilon;
    float scale;
    const float* base;
};

/// Up to this length, comparing all pairs a vector at a time is the quickest way to sort.
inline constexpr int64_t longest_counted_row = 192;

/// The widest vector.
inline constexpr int64_t shortest_hadamard = 16;

/// Loops over one row. An output may be the same row as an input.
struct RowKernels {
    /// Null for a type without a vector loop.
    Widen (*widen)(Type type);
    Narrow (*narrow)(Type type);

    void (*combine)(Arithmetic op, const float* a, const float* b, float* out, int64_t count);
    void (*combine_scalar)(Arithmetic op, const float* a, float b, float* out, int64_t count);
    void (*scale)(const float* x, float scale, float bias, float* out, int64_t count);
    /// activation(x), times `factors` unless that is null.
    void (*activate)(Activation activation, const float* x, const float* factors, float* out, int64_t count);
    /// For the functions that are no Activation. Returns false, having done nothing, for one without a vector loop.
    /// `slope` is for `leaky_relu`.
    bool (*apply)(ir::UnaryFunction function, float slope, const float* x, float* out, int64_t count);

    /// g * sigmoid(alpha * g) * (v + shift), with the gate g and the magnitude of the value v capped.
    void (*capped_swiglu)(const CappedGate& gate, const float* gates, const float* values, float* out, int64_t count);
    void (*clamp)(const float* x, float low, float high, float* out, int64_t count);
    /// The sum of `terms` rows, each times its weight.
    void (*weighted_sum)(const float* const* rows, const float* weights, int64_t terms, float* out, int64_t count);
    /// The sum of the products of `terms` pairs of rows.
    void (*sum_of_products)(const float* const* a, const float* const* b, int64_t terms, float* out, int64_t count);
    void (*add_to_doubles)(const float* x, double* sums, int64_t count);
    double (*sum_in_doubles)(const float* x, int64_t count);

    void (*normalize)(const Normalization& norm, const float* x, float* out, int64_t count);
    /// Of scale * x + slope * mask, and of one more logit, `sink`. `mask` may be null.
    void (*softmax)(const float* x, float scale, const float* mask, float slope, float sink, float* out, int64_t count);
    /// For `rows` squares of logits, `x_stride` floats apart. The results are dense.
    void (*balance)(const Sinkhorn& op, const float* x, int64_t x_stride, float* out, int64_t rows);

    /// Turns pairs of neighbours. The tables have an entry for each element, and a pair's first sine is negated.
    void (*rotate_adjacent)(const float* x, const float* cosines, const float* sines, float* out, int64_t pairs);
    /// Turns each element of the first half with its partner in the second.
    void (*rotate_halves)(const float* x, const float* cosines, const float* sines, float* out, int64_t pairs);

    /// The product with the orthonormal Hadamard matrix. `count` is a power of two, and at least `shortest_hadamard`.
    void (*hadamard)(const float* x, float* out, int64_t count);

    /// Lists the values that are at least `bound`, in order, and returns how many those are.
    int64_t (*find_at_least)(const float* x, float bound, int32_t* indices, int64_t count);
    /// For each value, how many come strictly before it in a sort that puts NaNs last. At most `longest_counted_row`.
    void (*count_earlier)(const float* x, bool descending, int32_t* counts, int64_t count);

    /// out[i * out_stride + j] = x[j * x_stride + i], for `rows` values of i and `count` of j.
    void (*transpose)(const float* x, int64_t x_stride, float* out, int64_t out_stride, int64_t rows, int64_t count);
    /// Strides are in bytes.
    void (*copy)(const std::byte* x, int64_t x_stride, std::byte* out, int64_t out_stride, int64_t rows, int64_t bytes);
};

/// Rows of a weight matrix, as they lie in the model's file.
struct Weights {
    const std::byte* data;
    int64_t stride;
    int64_t length;
    /// The end of the tensor. Loads may run past a row, but not past this.
    const std::byte* end;
    const TypeInfo* type;
};

/// One row of activations, and where its products with all the weights' rows go.
struct Column {
    /// As ProductKernels::prepare left it, or for a panel ProductKernels::deal.
    const std::byte* input;
    float* output;
    /// May be null.
    const float* addend;
};

/// A block of a product's result.
struct Tile {
    int64_t first_row;
    int64_t rows;
    const Column* columns;
    int64_t column_count;
    /// Unless `identity`, the output holds a gate on entry, and becomes gate(output) * (product + addend).
    Activation gate;
};

/// A matrix cut into bands of rows, which are read side by side: a core gets more from memory by following several
/// streams than by following one. The last bands may be short or empty.
struct Bands {
    static constexpr int count = 4;

    int64_t band_rows;
    int64_t matrix_rows;
};

struct Upcoming {
    const std::byte* data;
    int64_t bytes;
};

/// The matrix product for one type of weights. Types with the same `prepare` and `deal` can share prepared columns.
struct ProductKernels {
    int64_t (*prepared_bytes)(int64_t length);
    /// Null where plain floats serve.
    void (*prepare)(const float* x, int64_t length, std::byte* prepared);

    /// For a few columns: streams the weights once, straight from their own layout. It does the tile's rows in each
    /// of the bands, counting from the band's start. Null if panels serve any number of columns.
    void (*multiply_rows)(const Weights& weights, const Tile& tile, Bands bands);

    /// From this many columns on, it pays to unpack `panel_rows` rows into a panel whose vector lanes are rows.
    int64_t min_panel_columns;
    int64_t panel_rows;
    int64_t (*panel_bytes)(int64_t length);
    void (*pack_panel)(const Weights& weights, int64_t first_row, int64_t rows, std::byte* panel);
    /// At most `max_tile_columns` columns. Meanwhile it fetches the weights that will be packed next.
    void (*multiply_panel)(const std::byte* panel, int64_t length, const Tile& tile, Upcoming upcoming);

    /// Null, or from prepared columns to the order in which panels take them, and back.
    void (*deal)(const std::byte* prepared, int64_t length, std::byte* dealt) = nullptr;
    void (*regroup)(const std::byte* dealt, int64_t length, std::byte* prepared) = nullptr;

    /// 0, or more rows that a panel can have. They crowd the cache, which only many columns repay.
    int64_t wide_panel_rows = 0;
};

/// A multiple of every kernel's step along the columns.
inline constexpr int64_t max_tile_columns = 96;

/// The keys or the values of one head: a row for each key, unless they are transposed values.
struct HeadRows {
    const std::byte* data;
    int64_t stride;
    int64_t length;
    int64_t bytes;
    Type type;
    Widen widen;
};

struct Attention {
    HeadRows keys;
    HeadRows values;
    int64_t key_count;
    /// Of each query's spans (key_spans.h), those to take.
    int64_t first_span;
    int64_t end_span;
    float scale;
    float softcap;
    int64_t value_length;
    /// Whether `values` has `value_length` rows, each with an element for every key. They are then not quantised.
    bool transposed_values;
    /// F16, or with transposed values also F32.
    Type mask_type;
    /// The row of each key, with negative numbers for masked keys. Null if keys are their own rows.
    const int32_t* key_rows;
    /// How far a score may be above its query's reference.
    float slack;
    /// Each weight is divided by 2 to this power.
    float headroom;
    /// For `attend_group`: how many heads, from this one on, each with as many of the queries. Their rows of a key
    /// follow one another, and so are read as one stream.
    int heads = 1;
};

/// One query row, and its attention over some of the keys before it is normalised.
struct Query {
    const float* row;
    /// May be null.
    const std::byte* mask;
    float slope;
    /// Results: the sum of weight * value, the reference score, and the sum of the weights. A weight is
    /// exp(score - reference) / 2^headroom.
    float* weighted;
    float reference;
    float sum;
};

struct IndexQuery {
    /// A row for each head, `stride` floats apart.
    const float* rows;
    int64_t stride;
    int64_t length;
    const float* weights;
    int64_t heads;
};

struct AttentionKernels {
    int64_t (*workspace_bytes)(int64_t key_length, int64_t value_length);

    /// For the queries of one token, which have the same mask row; up to `max_group`, counted in fours for each head.
    /// No masked key or value enters its sums. Returns false if a result is not finite.
    bool (*attend_group)(const Attention& attention, Query* queries, int count, std::byte* workspace);

    /// For up to `tile_queries` queries, one in each vector lane. Returns false if a result is not finite, which may
    /// be due to a masked value; otherwise the results are those of `attend_group`.
    bool (*attend_tile)(const Attention& attention, Query* queries, int count, std::byte* workspace);
    int tile_queries;

    /// Adds the results of a query's next span to those of its earlier ones.
    void (*join_span)(Query& query, const Query& next, int64_t value_length);

    int32_t (*largest_row)(const int32_t* key_rows, int64_t count);

    /// ir::LightningIndexer, less its mask, for one query and `index_keys` keys. Those are transposed: a row of them
    /// for each of their elements.
    void (*score_for_index)(const IndexQuery& query, const float* keys, float* scores);
    int index_keys;
};

inline constexpr int max_group = 32;
inline constexpr int max_tile_queries = 48;

/// A row for each token. The stride is in floats, as are those below.
struct TokenRows {
    const float* data;
    int64_t stride;
};

/// What the recurrent ops share: some rows of a state, each of `length` floats and with a value and an output.
struct Scan {
    int64_t length;
    int64_t rows;
    int64_t tokens;
    TokenRows queries;
    TokenRows keys;
    TokenRows values;
    const float* state;

    float* outputs;
    int64_t output_stride;
    /// Receives the rows after the last token. Those after each of the `snapshots - 1` tokens before it go one stride
    /// further. With one snapshot, this may be `state`.
    float* final_state;
    int64_t snapshots;
    int64_t snapshot_stride;
};

/// ir::GatedDeltaNet, within one head.
struct DeltaRule : Scan {
    TokenRows gates;
    TokenRows rates;
    bool gate_per_element;
    float output_scale;
};

/// ir::SsmScan, whose b and c are the keys and the queries.
struct SelectiveScan : Scan {
    /// dt and a, from the first row's head on.
    TokenRows steps;
    const float* rates;
    /// If not, all the rows belong to one head.
    bool row_per_head;
    bool rate_per_element;
};

/// ir::GatedLinearAttention, or with a bonus ir::RwkvWkv6, for a whole head.
struct LinearAttention : Scan {
    TokenRows decays;
    const float* bonus;
    float output_scale;
};

/// ir::RwkvWkv7, within one head.
struct Rwkv7Scan : Scan {
    TokenRows decays;
    /// a and b.
    TokenRows probes;
    TokenRows replacements;
};

struct RecurrentKernels {
    /// The most rows that a scan takes, unless it is of a whole head.
    int64_t slab_rows;
    int64_t (*delta_workspace_bytes)(int64_t length);
    void (*delta_rule)(const DeltaRule& rule, std::byte* workspace);
    void (*selective_scan)(const SelectiveScan& scan);
    void (*linear_attention)(const LinearAttention& scan);
    void (*rwkv7)(const Rwkv7Scan& scan);

    /// The sum of the products of the first `tap_count` rows of `x` and of `taps`, element by element.
    void (*filter)(TokenRows x, TokenRows taps, int64_t tap_count, float* out, int64_t count);
};

/// ir::GatedDeltaNetBack for one head, whose inputs are those of `forward`.
struct DeltaRuleBack {
    DeltaRule forward;
    TokenRows output_gradients;
    const float* final_state_gradient;
    /// A row for each token, which starts as zeros.
    float* results;
    int64_t result_stride;
};

/// Loops of the backward pass and of optimisers. An output may be the same row as an input.
struct TrainingKernels {
    void (*activate_back)(Activation activation, const float* gradient, const float* x, float* out, int64_t count);
    void (*normalize_back)(bool centered, float epsilon, const float* gradient, const float* x, float* out,
                           int64_t count);
    void (*softmax_back)(float scale, const float* gradient, const float* y, float* out, int64_t count);
    /// The workspace has a row of the state for each token, and two more.
    void (*delta_rule_back)(const DeltaRuleBack& rule, float* workspace);

    float (*sum)(const float* x, int64_t count);
    /// Leaves NaNs out.
    float (*largest)(const float* x, int64_t count);
    /// The sum of exp(x - shift).
    float (*sum_of_exponentials)(const float* x, float shift, int64_t count);
    /// The sum of labels * (shift - logits), over the labels that are not 0.
    float (*labelled_distance)(const float* logits, const float* labels, float shift, int64_t count);

    void (*update_moment)(bool squared, float beta, const float* gradient, float* moment, int64_t count);
    /// weights * keep - rate * first / (sqrt(second * correction) + epsilon).
    void (*adamw)(float keep, float rate, float correction, float epsilon, const float* first, const float* second,
                  float* weights, int64_t count);
};

/// For measuring the machine. Each returns the bytes that it read, or the multiply-adds that it did.
struct PeakKernels {
    /// `bytes` is a multiple of 256.
    int64_t (*read)(const std::byte* memory, int64_t bytes);
    int64_t (*multiply_bytes)(int64_t repeats);
    int64_t (*multiply_floats)(int64_t repeats);
};

struct Kernels {
    const char* name;
    RowKernels rows;
    /// For rows of that length and about that many columns, which change the speed but not the bits. Null for a type
    /// that is no weight.
    const ProductKernels* (*product)(const TypeInfo& type, int64_t length, int64_t columns);
    /// For F32 panels that others fill: for each element of the rows, that element of every row.
    const ProductKernels* plain_product;
    AttentionKernels attention;
    RecurrentKernels recurrent;
    TrainingKernels training;
    PeakKernels peak;
};

}  // namespace tenon::cpu
