// A column or a query has the same bits alone as among others.

#include <cmath>

#include "backends/cpu/device.h"
#include "backends/cpu/instruction_sets.h"
#include "kernel_check.h"

namespace tenon::testing {
namespace {

/// Runs `count` seeded trials on each instruction set. The first half of what a trial keeps must equal the second.
void expect_equal_halves(int count, const std::function<void(Trial&)>& build) {
    for (int seed = 0; seed < count; ++seed) {
        Trial trial(seed);
        build(trial);
        for (const cpu::Kernels& kernels : cpu::runnable_kernels()) {
            const Values all = trial.run(*cpu::make_device(kernels), {.threads = 2, .fused = true});
            const auto middle = all.begin() + std::ssize(all) / 2;
            ASSERT_TRUE(std::any_of(all.begin(), middle, [](float x) { return std::isnormal(x); }));
            ASSERT_TRUE(same_bits({all.begin(), middle}, {middle, all.end()}))
                << kernels.name << ", " << trial.description();
        }
    }
}

ir::TensorId slice(Trial& trial, ir::TensorId tensor, int axis, int64_t first, int64_t count) {
    ir::Layout layout = trial.layout(tensor);
    layout.shape[axis] = count;
    return trial.view(tensor, layout, first * layout.strides[axis]);
}

/// Calls `use(first, count)` for all of `total`, and then for pieces of it, with sizes that take different kernels.
void whole_and_in_pieces(int64_t total, const std::function<void(int64_t, int64_t)>& use) {
    use(0, total);
    constexpr std::array<int64_t, 7> sizes{1, 2, 7, 3, 13, 1, 20};
    for (int64_t first = 0, piece = 0; first < total; ++piece) {
        const int64_t count = std::min(sizes[piece % sizes.size()], total - first);
        use(first, count);
        first += count;
    }
}

int64_t any_row_length(Trial& trial, Type type) {
    const int64_t block = info(type).block_elements;
    return block *
           std::max<int64_t>(trial.one_of({trial.number(1, 64), trial.number(65, 700), int64_t{2600}}) / block, 1);
}

class CpuBatch : public ::testing::TestWithParam<Type> {};

TEST_P(CpuBatch, AProductHasTheSameBitsWithAnyOtherColumns) {
    expect_equal_halves(6, [&](Trial& trial) {
        const int64_t length = any_row_length(trial, GetParam());
        const ir::TensorId weights = trial.tensor(GetParam(), {length, trial.number(1, 40), 1, 1});
        const ir::TensorId x = trial.tensor(Type::f32, {length, 47, 1, 1});
        whole_and_in_pieces(47, [&](int64_t first, int64_t count) {
            trial.keep(trial.apply(ir::MulMat{}, {weights, slice(trial, x, 1, first, count)}));
        });
    });
}

TEST_P(CpuBatch, AnExpertsProductHasTheSameBitsWithAnyOtherTokens) {
    expect_equal_halves(2, [&](Trial& trial) {
        const int64_t length = any_row_length(trial, GetParam());
        const ir::TensorId experts = trial.tensor(GetParam(), {length, 5, 3, 1});
        const ir::TensorId x = trial.tensor(Type::f32, {length, 1, 47, 1});
        Values choices(size_t{2} * 47);
        for (float& choice : choices) choice = trial.one_of({0.0F, 0.0F, 0.0F, 1.0F, 1.0F, 1.0F, 1.0F, 2.0F});
        const ir::TensorId ids = trial.tensor(Type::i32, {2, 47, 1, 1}, choices, Spacing::dense);
        whole_and_in_pieces(47, [&](int64_t first, int64_t count) {
            trial.keep(trial.apply(ir::MulMatId{},
                                   {experts, slice(trial, x, 2, first, count), slice(trial, ids, 1, first, count)}));
        });
    });
}

INSTANTIATE_TEST_SUITE_P(Types, CpuBatch, ::testing::ValuesIn(weight_types()),
                         [](const auto& test) { return std::string(describe(test.param)); });

/// The last tokens of a sequence attend to its keys, which may lie among those of others.
class Conversation {
public:
    static constexpr int64_t tokens = 47;

    Conversation(Trial& trial, bool from_products)
        : trial_(trial),
          from_products_(from_products),
          type_(from_products ? trial.one_of({Type::f16, Type::f32})
                              : trial.one_of({Type::f16, Type::f16, Type::f32, Type::q8_0})),
          length_(type_ == Type::q8_0 ? 64 : trial.one_of<int64_t>({32, 22})),
          heads_(trial.one_of({1, 3, 9})),
          keys_(trial.one_of<int64_t>({60, 280, 530, 2700})),
          window_(trial.one_of({keys_, keys_, int64_t{40}, int64_t{300}})),
          max_bias_(trial.one_of({0.0F, 0.0F, 8.0F})),
          k_(trial.normal(length_ * keys_)),
          v_(trial.normal(length_ * keys_)),
          // Large queries make the reference score rise often.
          q_(trial.tensor(Type::f32, {length_, tokens, heads_, 1},
                          trial.normal(length_ * tokens * heads_, trial.one_of({1.0F, 30.0F})), Spacing::dense)) {}

    /// Makes a cache with the sequence's keys in order, and with others in the gaps if it is `shared`.
    void lay_out(bool shared) {
        positions_.clear();
        for (int64_t position = 0; position < keys_; ++position) {
            if (shared && trial_.number(0, 9) == 0)
                positions_.insert(positions_.end(), trial_.one_of({1, 1, 3, 70}), foreign);
            positions_.push_back(position);
        }
        if (shared) positions_.insert(positions_.end(), 100, foreign);
        keys_tensor_ = cache_of(k_, false);
        values_tensor_ = cache_of(v_, from_products_);
    }

    void attend(int64_t first, int64_t count) {
        Values entries;
        for (int64_t own = keys_ - tokens + first; own < keys_ - tokens + first + count; ++own) {
            for (const int64_t position : positions_) {
                const bool seen = position <= own && position > own - window_;
                entries.push_back(!seen ? -INFINITY : max_bias_ > 0 ? static_cast<float>(position - own) : 0);
            }
        }
        const ir::TensorId mask =
            trial_.tensor(Type::f16, {std::ssize(positions_), count, 1, 1}, entries, Spacing::dense);
        const ir::TensorId q = slice(trial_, q_, 1, first, count);
        if (!from_products_) {
            trial_.keep(trial_.apply(ir::FlashAttention{0.2F, max_bias_, 0}, {q, keys_tensor_, values_tensor_, mask}));
            return;
        }
        const ir::TensorId scores = trial_.apply(ir::MulMat{}, {keys_tensor_, q});
        const ir::TensorId weights = trial_.apply(ir::SoftMax{0.2F, max_bias_}, {scores, mask});
        const ir::TensorId result = trial_.apply(ir::MulMat{}, {values_tensor_, weights});
        for (int64_t token = 0; token < count; ++token) trial_.keep(slice(trial_, result, 1, token, 1));
    }

private:
    static constexpr int64_t foreign = INT32_MAX;

    ir::TensorId cache_of(const Values& rows, bool transposed) {
        const int64_t cells = std::ssize(positions_);
        Values cache(length_ * cells);
        for (int64_t cell = 0; cell < cells; ++cell) {
            for (int64_t i = 0; i < length_; ++i) {
                cache[transposed ? i * cells + cell : cell * length_ + i] =
                    positions_[cell] == foreign ? 5 : rows[positions_[cell] * length_ + i];
            }
        }
        return trial_.tensor(type_, {transposed ? cells : length_, transposed ? length_ : cells, 1, 1}, cache,
                             Spacing::dense);
    }

    Trial& trial_;
    bool from_products_;
    Type type_;
    int64_t length_;
    int64_t heads_;
    int64_t keys_;
    int64_t window_;
    float max_bias_;
    Values k_;
    Values v_;
    ir::TensorId q_;
    /// For each cell of the cache.
    std::vector<int64_t> positions_;
    ir::TensorId keys_tensor_ = ir::none;
    ir::TensorId values_tensor_ = ir::none;
};

void attend_whole_and_in_pieces(Trial& trial, bool from_products) {
    Conversation conversation(trial, from_products);
    whole_and_in_pieces(Conversation::tokens, [&](int64_t first, int64_t count) {
        if (first == 0) conversation.lay_out(trial.coin());
        conversation.attend(first, count);
    });
}

TEST(CpuBatches, AttentionHasTheSameBitsWithAnyOtherQueriesAndForeignKeys) {
    expect_equal_halves(40, [](Trial& trial) { attend_whole_and_in_pieces(trial, false); });
}

TEST(CpuBatches, SoHasAttentionWrittenAsProducts) {
    expect_equal_halves(24, [](Trial& trial) { attend_whole_and_in_pieces(trial, true); });
}

TEST(CpuBatches, TheDeltaRuleHasTheSameBitsInAnyPieces) {
    expect_equal_halves(8, [](Trial& trial) {
        constexpr int64_t tokens = 30;
        const auto length = trial.one_of<int64_t>({64, trial.number(2, 70)});
        const auto drawn = [&](int64_t row, float deviation, float mean) {
            Values numbers = trial.normal(row * tokens, deviation);
            for (float& number : numbers) number += mean;
            return trial.tensor(Type::f32, {row, 1, tokens, 1}, numbers, Spacing::dense);
        };
        const std::vector<ir::TensorId> inputs{drawn(length, 0.1F, 0), drawn(length, 0.1F, 0), drawn(length, 1, 0),
                                               drawn(trial.coin() ? 1 : length, 0.1F, -0.3F), drawn(1, 0.1F, 0.5F)};
        const ir::TensorId start = trial.tensor(Type::f32, {length, length, 1, 1}, Spacing::dense);
        ir::TensorId state = ir::none;
        whole_and_in_pieces(tokens, [&](int64_t first, int64_t count) {
            std::vector<ir::TensorId> operands;
            operands.reserve(std::size(inputs) + 1);
            for (const ir::TensorId input : inputs) operands.push_back(slice(trial, input, 2, first, count));
            operands.push_back(first == 0 ? start : state);
            const ir::TensorId result = trial.apply(ir::GatedDeltaNet{1, false, true}, operands);
            trial.keep(slice(trial, result, 1, 0, count));
            state = slice(trial, result, 1, count, length);
            if (first + count == tokens) trial.keep(state);
        });
    });
}

/// `advance(first, count, state)` gives a result that starts with `outputs` floats for each token, and ends with a
/// state.
void scan_whole_and_in_pieces(Trial& trial, int64_t tokens, int64_t outputs, ir::TensorId start,
                              const std::function<ir::TensorId(int64_t, int64_t, ir::TensorId)>& advance) {
    ir::TensorId state = ir::none;
    whole_and_in_pieces(tokens, [&](int64_t first, int64_t count) {
        const ir::TensorId result = advance(first, count, first == 0 ? start : state);
        trial.keep(trial.view(result, ir::Layout::dense({Type::f32, {outputs * count, 1, 1, 1}})));
        const ir::Layout layout = trial.layout(start);
        state = trial.view(result, layout, 4 * outputs * count);
        if (first + count == tokens) trial.keep(state);
    });
}

TEST(CpuBatches, ASelectiveScanHasTheSameBitsInAnyPieces) {
    expect_equal_halves(12, [](Trial& trial) {
        constexpr int64_t tokens = 30;
        constexpr int64_t heads = 6;
        const auto n = trial.one_of<int64_t>({16, 128, trial.number(2, 70)});
        const auto d = trial.one_of<int64_t>({1, 64, trial.number(2, 40)});
        const ir::Shape rates{trial.coin() ? 1 : n, heads, 1, 1};
        const ir::TensorId a = trial.tensor(Type::f32, rates, trial.normal(rates[0] * heads, 0.1F), Spacing::dense);
        const ir::TensorId x = trial.tensor(Type::f32, {d, heads, tokens, 1}, Spacing::dense);
        const ir::TensorId dt = trial.tensor(Type::f32, {heads, tokens, 1, 1});
        const ir::TensorId b = trial.tensor(Type::f32, {n, 2, tokens, 1});
        const ir::TensorId c = trial.tensor(Type::f32, {n, 2, tokens, 1});
        const ir::TensorId ids = trial.tensor(Type::i32, {1, 1, 1, 1}, {0}, Spacing::dense);
        scan_whole_and_in_pieces(trial, tokens, d * heads, trial.tensor(Type::f32, {n, d, heads, 1}, Spacing::dense),
                                 [&](int64_t first, int64_t count, ir::TensorId state) {
                                     return trial.apply(
                                         ir::SsmScan{},
                                         {state, slice(trial, x, 2, first, count), slice(trial, dt, 1, first, count), a,
                                          slice(trial, b, 2, first, count), slice(trial, c, 2, first, count), ids});
                                 });
    });
}

TEST(CpuBatches, SoHaveRwkvAndGatedLinearAttention) {
    expect_equal_halves(15, [](Trial& trial) {
        constexpr int64_t tokens = 30;
        const auto d = trial.one_of<int64_t>({64, trial.number(2, 90)});
        const ir::TensorId rows =
            trial.tensor(Type::f32, {d, 2, tokens, 6}, trial.normal(d * 2 * tokens * 6, 0.2F), Spacing::dense);
        const ir::TensorId bonus = trial.tensor(Type::f32, {d, 2, 1, 1}, Spacing::dense);
        const int64_t kind = trial.number(0, 2);
        scan_whole_and_in_pieces(
            trial, tokens, 2 * d, trial.tensor(Type::f32, {d * d * 2, 1, 1, 1}, Spacing::dense),
            [&](int64_t first, int64_t count, ir::TensorId state) {
                const auto in = [&](int i) { return slice(trial, slice(trial, rows, 3, i, 1), 2, first, count); };
                if (kind == 0) return trial.apply(ir::RwkvWkv6{}, {in(0), in(1), in(2), bonus, in(3), state});
                if (kind == 1) return trial.apply(ir::GatedLinearAttention{0.3F}, {in(0), in(1), in(2), in(3), state});
                return trial.apply(ir::RwkvWkv7{}, {in(0), in(1), in(2), in(3), in(4), in(5), state});
            });
    });
}

}  // namespace
}  // namespace tenon::testing
