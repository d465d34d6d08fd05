#include "support/cases.h"

#include <cmath>

namespace tenon::testing::cases {
namespace {

/// Rows that are shorter than a vector, end within one, or are long enough to be shared among threads.
ir::Shape random_shape(Trial& trial) {
    const auto length =
        trial.one_of<int64_t>({trial.number(1, 15), trial.number(16, 150), 64, trial.number(600, 1100)});
    return {length, trial.number(1, 20), trial.number(1, 4), trial.number(1, 3)};
}

Spacing either_spacing(Trial& trial) {
    return trial.one_of({Spacing::dense, Spacing::scattered});
}

ir::TensorId random_floats(Trial& trial) {
    return trial.tensor(Type::f32, random_shape(trial), either_spacing(trial));
}

ir::TensorId wide_floats(Trial& trial, const ir::Shape& shape) {
    Values values = trial.normal(ir::TensorType{Type::f32, shape}.elements(), 4);
    values.front() = trial.one_of({0.0F, -200.0F, 30.0F, NAN});
    return trial.tensor(Type::f32, shape, values, either_spacing(trial));
}

Type storable_type(Trial& trial) {
    return trial.one_of({Type::f32, Type::f16, Type::bf16, Type::q8_0, Type::q4_0, Type::q5_1});
}

int64_t row_length(Trial& trial, Type type) {
    const int64_t block = info(type).block_elements;
    return block == 1 ? trial.one_of({trial.number(1, 100), trial.number(1000, 1100)})
                      : block * trial.number(1, 768 / block);
}

/// One column, a few, just enough for panels, and more than one tile.
int64_t column_count(Trial& trial) {
    return trial.one_of({int64_t{1}, trial.number(2, 8), trial.number(9, 30), trial.number(95, 110)});
}

enum class Masking { none, causal, window, speckled };

ir::TensorId add_mask(Trial& trial, Masking masking, const ir::Shape& shape, Type type = Type::f16) {
    if (masking == Masking::none) return ir::none;
    const int64_t past = trial.number(0, shape[0] - 1);
    Values entries = trial.normal(ir::TensorType{Type::f16, shape}.elements());
    for (int64_t i = 0; i < std::ssize(entries); ++i) {
        const int64_t age = past + i / shape[0] % shape[1] - i % shape[0];
        const bool hidden =
            masking == Masking::speckled ? trial.coin() : age < 0 || (masking == Masking::window && age > 40);
        entries[i] = hidden ? -INFINITY : masking == Masking::speckled ? entries[i] : 0;
    }
    return trial.tensor(type, shape, entries, Spacing::scattered);
}

/// What a model does with its queries, keys and values before it attends.
class HeadOps {
public:
    HeadOps(Trial& trial, int64_t head, int64_t tokens) : trial_(trial), head_(head), tokens_(tokens) {
        using M = ir::RopeMode;
        rope_.mode = trial.one_of({M::adjacent, M::halves, M::interleaved_sections});
        rope_.dims = static_cast<int32_t>(trial.coin() ? head : head - 2);
        rope_.sections = {5, 3, 2, 1};
        rope_.frequency_scale = trial.one_of({1.0F, 0.25F});
        positions_ = counting_down(Type::i32, tokens * rope_.coordinates(), trial.number(40, 2000));
        if (trial.coin()) factors_ = counting_down(Type::f32, rope_.pairs(), head);
        cells_ = counting_down(trial.one_of({Type::i32, Type::i64}), tokens, tokens);
    }

    ir::TensorId turn(ir::TensorId x) const {
        const int64_t heads = trial_.layout(x).elements() / (head_ * tokens_);
        return trial_.apply(rope_, {reshaped(x, {head_, heads, tokens_, 1}), positions_, factors_});
    }

    void store(ir::TensorId x, const ir::Shape& shape) const {
        const ir::TensorId cache =
            trial_.tensor(trial_.one_of({Type::f16, Type::f16, Type::f32}), {shape[0], tokens_ + 2, shape[2], 1});
        trial_.keep(trial_.apply(ir::SetRows{}, {reshaped(x, shape), cells_, cache}, cache));
    }

private:
    ir::TensorId counting_down(Type type, int64_t count, int64_t first) const {
        Values values(count);
        for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(first - i);
        return trial_.tensor(type, {count, 1, 1, 1}, values, Spacing::dense);
    }

    ir::TensorId reshaped(ir::TensorId x, const ir::Shape& shape) const {
        return trial_.view(x, ir::Layout::dense({Type::f32, shape}));
    }

    Trial& trial_;
    int64_t head_;
    int64_t tokens_;
    ir::Rope rope_{};
    ir::TensorId positions_ = ir::none;
    ir::TensorId factors_ = ir::none;
    ir::TensorId cells_ = ir::none;
};

}  // namespace

void arithmetic(Trial& trial) {
    ir::Shape small = random_shape(trial);
    ir::Shape large = small;
    for (int axis = 0; axis < ir::max_dims; ++axis) {
        const int64_t choice = trial.number(0, 5);
        if (choice == 0) small[axis] = 1;
        if (choice == 1) large[axis] *= 2;
    }
    const Spacing spacing = either_spacing(trial);
    const std::vector operands{trial.tensor(Type::f32, large, spacing), trial.tensor(Type::f32, small, spacing)};
    trial.keep(trial.apply(ir::Add{}, operands));
    trial.keep(trial.apply(ir::Sub{}, operands));
    trial.keep(trial.apply(ir::Mul{}, operands));
    trial.keep(trial.apply(ir::Div{}, operands, operands[0]));
}

void scale(Trial& trial) {
    trial.keep(trial.apply(ir::Scale{1.7F, -0.3F}, {random_floats(trial)}));
}

void norms(Trial& trial) {
    const ir::TensorId x = random_floats(trial);
    trial.keep(trial.apply(ir::Norm{1e-5F}, {x}));
    trial.keep(trial.apply(ir::RmsNorm{1e-2F}, {x}));
    trial.keep(trial.apply(ir::L2Norm{trial.one_of({1e-6F, 10.0F})}, {x}));
}

void scaled_norm(Trial& trial) {
    const ir::TensorId x = random_floats(trial);
    const ir::Shape row{trial.layout(x).shape[0], 1, 1, 1};
    ir::TensorId y = trial.coin() ? trial.apply(ir::Norm{1e-5F}, {x}) : trial.apply(ir::RmsNorm{1e-5F}, {x});
    y = trial.apply(ir::Mul{}, {y, trial.tensor(Type::f32, row)});
    trial.keep(trial.coin() ? y : trial.apply(ir::Add{}, {y, trial.tensor(Type::f32, row)}));
}

void soft_max(Trial& trial) {
    const ir::Shape shape = random_shape(trial);
    ir::TensorId mask = ir::none;
    if (trial.coin()) {
        const ir::Shape covered{shape[0], shape[1] + 2, trial.one_of({int64_t{1}, shape[2]}), 1};
        Values biases = trial.normal(covered[0] * covered[1] * covered[2]);
        for (float& bias : biases) bias = trial.coin() ? -INFINITY : bias;
        mask = trial.tensor(trial.one_of({Type::f16, Type::f32}), covered, biases, Spacing::scattered);
    }
    const ir::TensorId sinks = trial.coin() ? trial.tensor(Type::f32, {shape[2], 1, 1, 1}) : ir::none;
    const float max_bias = mask != ir::none && trial.coin() ? 8 : 0;
    trial.keep(trial.apply(ir::SoftMax{2.5F, max_bias}, {trial.tensor(Type::f32, shape), mask, sinks}));
}

void rope(Trial& trial) {
    using M = ir::RopeMode;
    ir::Rope rope{trial.one_of({M::adjacent, M::halves, M::sections, M::interleaved_sections, M::vision}),
                  2 * static_cast<int32_t>(trial.number(1, 40))};
    rope.sections = {5, 3, 2, 1};
    rope.offset = trial.one_of({0, 0, 2, 20});
    const ir::Shape shape{rope.offset + 2 * rope.pairs() + 2 * trial.number(0, 3), trial.number(1, 9),
                          trial.number(1, 70), trial.number(1, 2)};
    Values places(shape[2] * rope.coordinates());
    for (float& place : places) place = static_cast<float>(trial.number(-3, 2000));
    const ir::TensorId positions = trial.tensor(Type::i32, {std::ssize(places), 1, 1, 1}, places, Spacing::dense);

    // More variants than the cache of angles has room for, and the first again.
    const ir::TensorId x = trial.tensor(Type::f32, shape);
    for (const float factor : {1.0F, 2.0F, 3.0F, 1.0F}) {
        const ir::TensorId factors =
            trial.tensor(Type::f32, {rope.pairs(), 1, 1, 1}, Values(rope.pairs(), factor), Spacing::dense);
        trial.keep(trial.apply(rope, {x, positions, factors}));
        rope.inverse = !rope.inverse;
        trial.keep(trial.apply(rope, {x, positions}));
    }
    trial.keep(trial.apply(rope, {x, positions}, x));
}

void activation(Trial& trial, ir::UnaryFunction function) {
    trial.keep(trial.apply(ir::Unary{function}, {wide_floats(trial, random_shape(trial))}));
}

void gated_unit(Trial& trial, ir::GluFunction function) {
    ir::Shape shape = random_shape(trial);
    trial.keep(
        trial.apply(ir::Glu{function, false, 1.702F, 2}, {wide_floats(trial, shape), trial.tensor(Type::f32, shape)}));
    shape[0] *= 2;
    trial.keep(trial.apply(ir::Glu{function, trial.coin(), 1.702F, 0.5F}, {trial.tensor(Type::f32, shape)}));
}

void converting_copy(Trial& trial) {
    const Type from = storable_type(trial);
    const Type to = storable_type(trial);
    ir::Shape shape = random_shape(trial);
    if (info(from).quantized || info(to).quantized) shape[0] = 32 * trial.number(1, 9);
    const ir::TensorId x = trial.tensor(from, shape, trial.one_of({Spacing::dense, Spacing::scattered}));
    trial.keep(trial.apply(ir::Copy{{to, shape}}, {x}, trial.tensor(to, shape)));
    trial.keep(trial.apply(ir::Copy{{to, {shape[0] * shape[1], shape[3], shape[2], 1}}}, {x}));
}

void transposing_copy(Trial& trial) {
    const ir::Shape shape{trial.number(1, 70), trial.number(2, 70), trial.number(2, 20), trial.number(2, 3)};
    const Type to = trial.one_of({Type::f32, Type::f16});
    const ir::TensorId x = trial.tensor(Type::f32, shape, Spacing::transposed);
    trial.keep(trial.apply(ir::Copy{{to, shape}}, {x}, trial.tensor(to, shape)));
}

void concat(Trial& trial) {
    const auto axis = static_cast<int32_t>(trial.number(0, 3));
    ir::Shape shape{trial.number(1, 70), trial.number(2, 40), trial.number(2, 4), trial.number(2, 3)};
    const ir::TensorId a = trial.tensor(Type::f32, shape);
    shape[axis] = trial.number(2, 20);
    const ir::TensorId b = trial.tensor(Type::f32, shape, trial.one_of({Spacing::dense, Spacing::transposed}));
    trial.keep(trial.apply(ir::Concat{axis}, {a, b}));
}

void get_rows(Trial& trial) {
    const ir::Shape table{32 * trial.one_of<int64_t>({trial.number(1, 20), 300}), trial.number(1, 30),
                          trial.number(1, 3), trial.number(1, 2)};
    const ir::Shape list{trial.number(1, 40), table[2], table[3], 1};
    Values indices(list[0] * list[1] * list[2]);
    for (float& index : indices) index = static_cast<float>(trial.number(0, table[1] - 1));
    trial.keep(trial.apply(ir::GetRows{}, {trial.tensor(storable_type(trial), table),
                                           trial.tensor(Type::i32, list, indices, Spacing::scattered)}));
}

void set_rows(Trial& trial) {
    const Type type = storable_type(trial);
    const ir::Shape rows{info(type).block_elements * trial.number(1, 20), trial.number(1, 40), trial.number(1, 3),
                         trial.number(1, 2)};
    Values indices(rows[1]);
    for (size_t i = 0; i < indices.size(); ++i) indices[i] = static_cast<float>(i * 7 % 47);
    const ir::TensorId list =
        trial.tensor(trial.one_of({Type::i32, Type::i64}), {rows[1], 1, 1, 1}, indices, Spacing::dense);
    const ir::TensorId table = trial.tensor(type, {rows[0], 47, rows[2], rows[3]});
    trial.keep(trial.apply(ir::SetRows{}, {trial.tensor(Type::f32, rows), list, table}, table));
}

ir::TensorId exact_activations(Trial& trial, const ir::Shape& shape, Type type) {
    Values values(ir::TensorType{type, shape}.elements());
    float scale = 1;
    for (size_t i = 0; i < values.size(); ++i) {
        if (i % 32 == 0) scale = trial.one_of({0.25F, 0.5F, -1.0F});
        values[i] = scale * static_cast<float>(i % 32 == i / 32 % 32 ? 127 : trial.number(-trial.code_depth(), 127));
    }
    return trial.tensor(type, shape, values, trial.one_of({Spacing::dense, Spacing::scattered}));
}

void product(Trial& trial, Type type) {
    const int64_t length = row_length(trial, type);
    const ir::TensorId weights =
        trial.tensor(type, {length, trial.number(3, 100), 1, 1}, trial.one_of({Spacing::dense, Spacing::scattered}));
    trial.keep(trial.apply(ir::MulMat{}, {weights, exact_activations(trial, {length, column_count(trial), 1, 1})}));
}

void batched_product(Trial& trial, Type type) {
    const ir::Shape weights{row_length(trial, type), trial.number(1, 40), trial.number(1, 2), trial.number(1, 2)};
    const ir::Shape x{weights[0], trial.number(1, 9), weights[2] * trial.number(1, 3), weights[3] * trial.number(1, 2)};
    trial.keep(trial.apply(ir::MulMat{}, {trial.tensor(type, weights),
                                          exact_activations(trial, x, trial.one_of({Type::f32, Type::f16}))}));
}

void expert_product(Trial& trial, Type type) {
    const ir::Shape experts{row_length(trial, type), trial.number(1, 40), trial.number(1, 6), 1};
    const ir::Shape choices{trial.number(1, 3), column_count(trial), 1, 1};
    Values ids(choices[0] * choices[1]);
    for (float& id : ids) id = static_cast<float>(trial.coin() ? 0 : trial.number(ir::no_expert, experts[2] - 1));
    const ir::Shape x{experts[0], trial.coin() ? 1 : choices[0], choices[1], 1};
    trial.keep(trial.apply(ir::MulMatId{}, {trial.tensor(type, experts), exact_activations(trial, x),
                                            trial.tensor(Type::i32, choices, ids, Spacing::scattered)}));
}

void ssm_conv(Trial& trial) {
    const auto taps = trial.one_of<int64_t>({4, trial.number(1, 9)});
    const Spacing spacing = trial.one_of({Spacing::dense, Spacing::scattered});
    const auto tokens = trial.one_of<int64_t>({1, trial.number(2, 40), 600});
    const int64_t channels = trial.number(1, 200);
    trial.keep(trial.apply(ir::SsmConv{},
                           {trial.tensor(Type::f32, {taps - 1 + tokens, channels, trial.number(1, 2), 1}, spacing),
                            trial.tensor(Type::f32, {taps, channels, 1, 1}, spacing)}));
}

void gated_delta_net(Trial& trial) {
    const auto length = trial.one_of<int64_t>({128, trial.number(2, 100)});
    const ir::Shape values{length, 2 * trial.number(1, 2), trial.one_of<int64_t>({1, trial.number(2, 60)}),
                           trial.number(1, 2)};
    const ir::Shape keys{length, trial.number(1, 2), values[2], trial.one_of({int64_t{1}, values[3]})};
    const auto drawn = [&](const ir::Shape& shape, const std::function<float(float)>& transform) {
        Values numbers = trial.normal(shape[0] * shape[1] * shape[2] * shape[3]);
        for (float& number : numbers) number = transform(number);
        return trial.tensor(Type::f32, shape, numbers, Spacing::scattered);
    };
    const auto unit = [&](float x) { return x / std::sqrt(static_cast<float>(length)); };
    const float steepness = trial.one_of({0.05F, 3.0F});
    const ir::GatedDeltaNet op{static_cast<int32_t>(trial.number(1, std::min<int64_t>(3, values[2]))), trial.coin(),
                               trial.coin()};
    const ir::TensorId state = op.state_by_heads
                                   ? trial.tensor(Type::f32, {length, length, values[1], values[3]}, Spacing::dense)
                                   : trial.tensor(Type::f32, {length * length * values[1], op.snapshots, values[3], 1});
    trial.keep(trial.apply(
        op, {drawn(keys, unit), drawn(keys, unit), trial.tensor(Type::f32, values),
             drawn({trial.coin() ? 1 : length, values[1], values[2], values[3]},
                   [&](float x) { return x > 2 ? -200 : -steepness * std::abs(x); }),
             drawn({1, values[1], values[2], values[3]}, [](float x) { return 1 / (1 + std::exp(x)); }), state}));
}

void attention_over_listed_rows(Trial& trial) {
    const int64_t queries = trial.one_of({1, 2, 21});
    const ir::Shape list{trial.number(1, queries > 2 ? 60 : 600), trial.number(1, 3), 1, 1};
    const ir::Shape cache{64, trial.number(1, 300), 2, 1};
    Values rows(list[0] * list[1]);
    for (float& row : rows) row = static_cast<float>(trial.number(-cache[1] / 4, cache[1] - 1));
    Values mask;
    for (int64_t row = 0; row < queries * list[1]; ++row) {
        for (const float key_row : std::span(rows).subspan(row / queries * list[0], list[0]))
            mask.push_back(key_row < 0 || trial.number(0, 9) == 0 ? -INFINITY : 0);
    }
    const Type type = trial.one_of({Type::f16, Type::f16, Type::q8_0});
    trial.keep(trial.apply(
        ir::FlashAttention{0.1F, 0, 0},
        {trial.tensor(Type::f32, {64, queries, 4, list[1]}), trial.tensor(type, cache), trial.tensor(type, cache),
         trial.tensor(Type::f16, {list[0], queries, 1, list[1]}, mask, Spacing::dense), ir::none,
         trial.tensor(Type::i32, list, rows, Spacing::scattered)}));
}

void lightning_indexer(Trial& trial) {
    const Type type = trial.one_of({Type::f32, Type::f16, Type::q8_0, Type::f8_e4m3});
    const ir::Shape q{info(type).quantized ? 64 : trial.number(1, 70), trial.one_of({1, 4, 11, 64}), trial.number(1, 9),
                      trial.number(1, 2)};
    const int64_t keys = trial.number(1, 150);
    const Masking masking = trial.one_of({Masking::causal, Masking::window, Masking::speckled});
    trial.keep(
        trial.apply(ir::LightningIndexer{}, {trial.tensor(Type::f32, q), trial.tensor(type, {q[0], 1, keys, q[3]}),
                                             trial.tensor(Type::f32, {q[1], q[2], 1, q[3]}),
                                             add_mask(trial, masking, {keys, q[2], 1, trial.coin() ? 1 : q[3]})}));
}

void hyper_connection(Trial& trial) {
    const ir::Shape shape{random_shape(trial)[0], trial.number(1, 5), trial.number(1, 20), 1};
    const ir::TensorId streams = trial.tensor(Type::f32, shape);
    const ir::TensorId weights = trial.tensor(Type::f32, {shape[1], shape[2], 1, 1});
    trial.keep(trial.apply(ir::HyperConnectionRead{0.25F, true}, {streams, trial.tensor(Type::f32, shape)}));
    const ir::TensorId x = trial.keep(trial.apply(ir::HyperConnectionRead{}, {streams, weights}));
    const ir::TensorId mixing = trial.coin() ? trial.tensor(Type::f32, {shape[1], shape[1], shape[2], 1}) : ir::none;
    trial.keep(trial.apply(ir::HyperConnectionWrite{}, {x, streams, weights, mixing}));
}

void col2im(Trial& trial) {
    const int64_t taps = trial.one_of<int64_t>({1, 16, trial.number(2, 90)});
    const auto small = [&](int64_t least, int64_t most) { return static_cast<int32_t>(trial.number(least, most)); };
    const ir::Col2Im1d op{small(1, 12), small(1, 20), small(0, (taps - 1) / 2)};
    trial.keep(trial.apply(op, {trial.tensor(Type::f32, {taps * op.channels, trial.number(1, 300), 1, 1})}));
}

void attention_over_masked_garbage(Trial& trial) {
    const int64_t queries = trial.one_of({1, 24});
    const int64_t keys = 90;
    Values rows = trial.normal(64 * keys);
    Values mask(keys * queries);
    for (int64_t key = 5; key < keys; key += 7) {
        std::fill_n(&rows[64 * key], 64, trial.one_of({NAN, INFINITY}));
        for (int64_t query = 0; query < queries; ++query) mask[query * keys + key] = -INFINITY;
    }
    const ir::TensorId cache = trial.tensor(Type::f16, {64, keys, 1, 1}, rows, Spacing::dense);
    trial.keep(trial.apply(ir::FlashAttention{0.1F, 0, 0},
                           {trial.tensor(Type::f32, {64, queries, 2, 1}), cache, cache,
                            trial.tensor(Type::f16, {keys, queries, 1, 1}, mask, Spacing::dense)}));
}

void projection(Trial& trial, std::initializer_list<Type> types) {
    const ir::Shape shape{256 * trial.number(1, 2), column_count(trial), 1, 1};
    ir::TensorId x = trial.tensor(Type::f32, shape);
    if (trial.coin()) {
        x = trial.apply(ir::Mul{},
                        {trial.apply(ir::RmsNorm{1e-5F}, {x}), trial.tensor(Type::f32, {shape[0], 1, 1, 1})});
    }
    const auto product = [&](int64_t rows) {
        const ir::TensorId y =
            trial.apply(ir::MulMat{}, {trial.tensor(trial.one_of(types), {shape[0], rows, 1, 1}), x});
        if (trial.coin()) return y;
        return trial.apply(ir::Add{}, {y, trial.tensor(Type::f32, {rows, trial.coin() ? 1 : shape[1], 1, 1})});
    };
    if (trial.coin()) {
        for (int64_t i = trial.number(1, 4); i > 0; --i) trial.keep(product(trial.number(20, 90)));
    } else {
        const int64_t rows = trial.number(50, 120);
        std::vector operands{product(rows), product(rows)};
        if (trial.coin()) std::swap(operands[0], operands[1]);
        trial.keep(trial.apply(ir::Glu{trial.one_of({ir::GluFunction::swiglu, ir::GluFunction::geglu})}, operands));
    }
}

void head_projection(Trial& trial, Type type, int64_t tokens) {
    const int64_t width = 256;
    const int64_t head = trial.one_of({6, 32, 64});
    const HeadOps ops(trial, head, tokens);
    const ir::TensorId normed = trial.apply(ir::RmsNorm{1e-5F}, {trial.tensor(Type::f32, {width, tokens, 1, 1})});
    const ir::TensorId x = trial.apply(ir::Mul{}, {normed, trial.tensor(Type::f32, {width, 1, 1, 1})});
    const auto product = [&](int64_t rows) {
        const ir::TensorId y = trial.apply(ir::MulMat{}, {trial.tensor(type, {width, rows, 1, 1}), x});
        return trial.coin() ? y : trial.apply(ir::Add{}, {y, trial.tensor(Type::f32, {rows, 1, 1, 1})});
    };

    const int64_t key_heads = trial.number(1, 2);
    const int64_t channels = trial.number(1, 70);
    trial.keep(ops.turn(product(3 * head)));
    const ir::TensorId values = product(channels);
    ops.store(ops.turn(product(key_heads * head)), {head * key_heads, tokens, 1, 1});
    // Without flash attention, each channel of the values has a matrix of its own.
    ops.store(values, tokens == 1 && trial.coin() ? ir::Shape{1, 1, channels, 1} : ir::Shape{channels, tokens, 1, 1});
}

void normed_heads(Trial& trial) {
    const ir::Shape shape{trial.one_of({6, 128, 600}), trial.number(1, 3), trial.number(1, 9), 1};
    const HeadOps ops(trial, shape[0], shape[2]);
    const auto normed = [&] {
        const auto row = [&] { return trial.tensor(Type::f32, {shape[0], 1, 1, 1}); };
        const ir::TensorId x = trial.tensor(Type::f32, shape);
        if (trial.coin()) return trial.apply(ir::Mul{}, {trial.apply(ir::RmsNorm{1e-5F}, {x}), row()});
        return trial.apply(ir::Add{}, {trial.apply(ir::Mul{}, {trial.apply(ir::Norm{1e-5F}, {x}), row()}), row()});
    };
    trial.keep(ops.turn(normed()));
    ops.store(ops.turn(normed()), {shape[0] * shape[1], shape[2], 1, 1});
}

void attention(Trial& trial, int64_t queries, int64_t keys) {
    const Type key_type =
        trial.one_of({Type::f16, Type::f16, Type::f32, Type::bf16, Type::q8_0, Type::q4_0, Type::f8_e4m3});
    const Type value_type = trial.one_of({key_type, Type::f16});
    const auto head_length = [&](Type type) {
        return info(type).quantized ? 32 * trial.number(1, 3) : trial.one_of<int64_t>({64, 80, trial.number(1, 70)});
    };
    const int64_t length = head_length(key_type);
    const int64_t key_heads = trial.number(1, 2);
    const int64_t heads = key_heads * trial.one_of({1, 2, 3, 5, queries < 4 ? 18 : 4});
    const int64_t value_heads = trial.number(0, 7) == 0 ? 1 : key_heads;
    const int64_t sequences = trial.number(1, 2);

    const Masking masking = trial.one_of({Masking::none, Masking::causal, Masking::window, Masking::speckled});
    const ir::TensorId mask = add_mask(
        trial, masking, {keys, queries + 1, trial.number(0, 3) == 0 ? heads : 1, trial.coin() ? sequences : 1});
    const ir::FlashAttention op{0.2F, mask != ir::none && trial.coin() ? 8.0F : 0,
                                trial.one_of({0.0F, 0.0F, 3.0F, 50.0F})};
    trial.keep(trial.apply(op, {trial.tensor(Type::f32, {length, queries, heads, sequences}),
                                trial.tensor(key_type, {length, keys, key_heads, sequences}),
                                trial.tensor(value_type, {head_length(value_type), keys, value_heads, sequences}), mask,
                                trial.coin() ? trial.tensor(Type::f32, {heads, 1, 1, 1}) : ir::none}));
}

void attention_from_products(Trial& trial, int64_t queries, int64_t keys) {
    const Type key_type = trial.one_of({Type::f16, Type::f32, Type::q8_0});
    const int64_t length = info(key_type).quantized ? 64 : trial.number(1, 70);
    const int64_t key_heads = trial.number(1, 2);
    const int64_t heads = key_heads * trial.one_of({1, 3, 4});
    const int64_t sequences = trial.number(1, 2);
    const int64_t cached_sequences = trial.coin() ? sequences : 1;

    ir::TensorId scores =
        trial.apply(ir::MulMat{}, {trial.tensor(key_type, {length, keys, key_heads, cached_sequences}),
                                   trial.tensor(Type::f32, {length, queries, heads, sequences})});
    const auto then = [&](const auto& op, ir::TensorId mask = ir::none, ir::TensorId sinks = ir::none) {
        scores = trial.apply(op, {scores, mask, sinks}, trial.coin() ? scores : ir::none);
    };
    if (trial.coin()) then(ir::Scale{0.25F, 0});
    if (trial.number(0, 3) == 0) {
        then(ir::Unary{ir::UnaryFunction::tanh});
        then(ir::Scale{5, 0});
    }
    const bool added = trial.number(0, 3) == 0;
    const ir::TensorId mask = add_mask(
        trial, trial.one_of({Masking::none, Masking::causal, Masking::window, Masking::speckled}),
        {keys, added ? queries : queries + 1, trial.coin() ? heads : 1, 1}, trial.one_of({Type::f16, Type::f32}));
    if (added && mask != ir::none) then(ir::Add{}, mask);
    then(ir::SoftMax{0.3F, !added && mask != ir::none && trial.coin() ? 8.0F : 0}, added ? ir::none : mask,
         trial.coin() ? trial.tensor(Type::f32, {heads, 1, 1, 1}) : ir::none);
    const ir::Shape values{keys, trial.one_of<int64_t>({64, trial.number(1, 90)}), key_heads, cached_sequences};
    trial.keep(
        trial.apply(ir::MulMat{}, {trial.tensor(trial.one_of({Type::f16, Type::f32, Type::bf16}), values), scores}));
}

void large_sums(Trial& trial, Type type, int64_t columns) {
    constexpr int64_t length = 4096;
    const bool halves = type == Type::f16;
    Values weights = halves ? Values(2 * length, 32) : trial.normal(2 * length);
    // With a mean far from zero, the blocks' offsets count, and they meet the sum of the activations.
    for (float& weight : weights) weight += halves ? 0 : 4;
    Values x = halves ? Values(columns * length, 32) : trial.normal(columns * length);
    for (int64_t column = 0; column < columns && !halves; ++column) std::fill_n(&x[column * length + 64], 32, 3000);
    trial.keep(trial.apply(ir::MulMat{}, {trial.tensor(type, {length, 2, 1, 1}, weights, Spacing::dense),
                                          trial.tensor(Type::f32, {length, columns, 1, 1}, x, Spacing::dense)}));
}

}  // namespace tenon::testing::cases
