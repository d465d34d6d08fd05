#include "backends/reference/examples.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ir/ops.h"

namespace tenon::reference {

Values::Values(std::initializer_list<int64_t> lengths, std::initializer_list<float> elements, Type stored_as)
    : type{stored_as, {1, 1, 1, 1}}, values(elements) {
    std::copy(lengths.begin(), lengths.end(), type.shape.begin());
}

std::span<const Example> examples() {
    using namespace ir;
    constexpr Type i32 = Type::i32;
    constexpr Type f16 = Type::f16;
    constexpr float inf = INFINITY;
    constexpr float pi = std::numbers::pi_v<float>;
    constexpr float ln2 = std::numbers::ln2_v<float>;
    const float ln3 = std::log(3.0f);
    const Values square{{2, 2}, {1, 2, 3, 4}};
    const Values wide{{3, 2}, {1, 2, 3, 4, 5, 6}};
    const Values pair{{2}, {10, 20}};
    const Values unordered{{4}, {2, 7, 2, 7}};
    const Values no_keys{{2, 1}, {-inf, -inf}, f16};
    const Values two_tokens{{1, 1, 2}, {1, 2}};
    const Values halving{{1, 1, 2}, {0.5f, 0.5f}};
    const Values eight{{1}, {8}};

    static const std::vector<Example> all{
        {Copy{{i32, {2, 3, 1, 1}}}, {{{3, 2}, {1.9f, -1.9f, 3, 4, 5, 6}}}, {1, -1, 3, 4, 5, 6}},
        {Copy{{Type::f32, {2, 3, 1, 1}}}, {wide}, {1, 2, 3, 4, 5, 6}},
        {Repeat{{4, 2, 1, 1}}, {pair}, {10, 20, 10, 20, 10, 20, 10, 20}},
        {Repeat{{3, 2, 1, 1}}, {{{1, 2}, {1, 2}, Type::i8}}, {1, 1, 1, 2, 2, 2}},
        {Concat{0}, {square, wide}, {1, 2, 1, 2, 3, 3, 4, 4, 5, 6}},
        {Concat{1}, {square, pair}, {1, 2, 3, 4, 10, 20}},
        {Concat{1}, {{{2, 0}, {}}, pair}, {10, 20}},
        {GetRows{}, {{{2, 2}, {1, 2, 3, 4}, f16}, {{3}, {1, 1, 0}, i32}}, {3, 4, 3, 4, 1, 2}},
        {SetRows{}, {square, {{2}, {2, 0}, Type::i64}, {{2, 3}, {9, 9, 8, 8, 7, 7}, f16}}, {3, 4, 8, 8, 1, 2}},
        {Insert{{12, 0, 0}, 4, false}, {wide, square}, {1, 1, 2, 4, 3, 4}},
        {Insert{{4, 0, 0}, 0, true}, {wide, square}, {2, 7, 7, 4, 5, 6}},
        {Pad{{1, 0}, {0, 1}, PadMode::zeros}, {square}, {0, 1, 2, 0, 3, 4, 0, 0, 0}},
        {Pad{{3}, {1}, PadMode::circular}, {pair}, {20, 10, 20, 10, 20, 10}},
        {Pad{{2, -1}, {1}, PadMode::reflect}, {wide}, {6, 5, 4, 5, 6, 5}},
        {Roll{{1, -1}}, {wide}, {6, 4, 5, 3, 1, 2}},

        {Add{}, {square, pair}, {11, 22, 13, 24}},
        {Sub{}, {square, {{1, 2}, {1, 10}, f16}}, {0, 1, -7, -6}},
        {Mul{}, {square, square}, {1, 4, 9, 16}},
        {Div{}, {pair, eight}, {1.25f, 2.5f}},
        {AddId{}, {square, {{2, 2}, {10, 20, 30, 40}}, {{2}, {1, 0}, i32}}, {31, 42, 13, 24}},
        {Scale{2, -1}, {square}, {1, 3, 5, 7}},
        {Clamp{2, 3}, {square}, {2, 2, 3, 3}},
        {Fill{7}, {pair}, {7, 7}},
        {Unary{UnaryFunction::silu}, {{{2}, {0, ln3}}}, {0, 0.75f * ln3}},
        {Unary{UnaryFunction::leaky_relu, 0.25f}, {{{2}, {-8, 8}, f16}}, {-2, 8}},
        {Glu{GluFunction::reglu}, {{{4}, {2, -2, -3, 3}}}, {-6, 0}},
        {Glu{GluFunction::reglu, true}, {{{4}, {2, -2, -3, 3}}}, {0, -6}},
        {Glu{GluFunction::swiglu_oai, false, ln3 / 2, 2}, {pair, {{2}, {1, -9}}}, {3, -1.5f}},

        {Norm{11}, {pair}, {-5 / 6.0f, 5 / 6.0f}},
        {RmsNorm{0}, {{{2}, {1, 7}}}, {0.2f, 1.4f}},
        // The squares are too large for a float.
        {RmsNorm{0}, {{{2}, {1e30f, -1e30f}}}, {1, -1}},
        {L2Norm{10}, {{{2, 2}, {30, 40, 3, 4}}}, {0.6f, 0.8f, 0.3f, 0.4f}},
        {GroupNorm{2, 0}, {{{2, 1, 3}, {1, 1, 5, 5, 0, 2}}}, {-1, -1, 1, 1, -1, 1}},

        {Sum{}, {wide}, {21}},
        {Sum{}, {{{0}, {}}}, {0}},
        // In floats, the 1 would be lost.
        {SumRows{}, {{{3, 2}, {1e9f, 1, -1e9f, 4, 5, 6}}}, {1, 15}},
        {Mean{}, {wide}, {2, 5}},
        {CumSum{}, {wide}, {1, 3, 6, 4, 9, 15}},
        {CountEqual{}, {{{3}, {1, 2, 3}, i32}, {{3}, {1, 0, 3}, i32}}, {2}},
        {CrossEntropy{}, {{{2, 2}, {500, 500, 0, ln3}}, {{2, 2}, {0, 1, 1, 0}}}, {1.5f * ln2}},
        {ArgMax{}, {unordered}, {3}},
        {Argsort{false}, {{{4}, {NAN, 3, -inf, 3}}}, {2, 1, 3, 0}},
        {Argsort{true}, {unordered}, {1, 3, 0, 2}},
        {TopK{1}, {wide}, {2, 2}},

        {MulMat{}, {square, {{2, 2}, {10, 1, 0, -1}}}, {12, 34, -2, -4}},
        {MulMat{}, {{{1, 1, 2}, {2, 3}}, {{1, 1, 4}, {1, 10, 100, 1000}}}, {2, 20, 300, 3000}},
        {MulMat{}, {{{0, 2}, {}}, {{0}, {}}}, {0, 0}},
        {MulMatId{}, {{{2, 1, 3}, {1, 0, 0, 1, 1, 1}}, pair, {{2}, {2, 1}, i32}}, {30, 20}},
        {OutProd{}, {wide, {{1, 2}, {10, 1}}}, {14, 25, 36}},
        {SolveTriangular{}, {{{2, 2}, {2, 99, 3, 4}}, {{2, 2}, {2, 4, 7, 2}}}, {1, 2, 1, -1}},
        {Diagonal{}, {pair}, {10, 0, 0, 20}},
        {Triangle{true, 1, 0}, {wide}, {0, 2, 3, 0, 0, 6}},
        {Triangle{false, 0, -inf}, {wide}, {1, -inf, -inf, 4, 5, -inf}},

        {SoftMax{ln3 / 10, 0}, {pair}, {0.25f, 0.75f}},
        {SoftMax{0, 1}, {pair, {{2}, {0, 2 * ln2}}, {{1}, {0}}}, {0.25f, 0.5f}},
        {SoftMax{1, 0}, {pair, no_keys}, {0, 0}},
        // Scores of 0 and ln 3 give the values weights of 1/4 and 3/4. The masked key and value are never read.
        {FlashAttention{ln3, 0, 0},
         {{{1}, {1}}, {{1, 3}, {0, 1, NAN}}, {{2, 3}, {4, 0, 8, 4, NAN, NAN}}, {{3}, {0, 0, -inf}, f16}},
         {7, 3}},
        {FlashAttention{1, 0, ln2},
         {{{1}, {1000}}, {{1, 2}, {0, 1}}, square, {{2}, {0, 0}, f16}, {{1}, {0}}},
         {1.75f, 2.5f}},
        {FlashAttention{1, 0, 0}, {pair, square, square, no_keys}, {0, 0}},

        // The frequencies make a quarter turn of the first pair and a half turn of the second.
        {Rope{RopeMode::adjacent, 4, 0.25f, pi / 2}, {{{5}, {1, 2, 3, 4, 5}}, {{1}, {1}, i32}}, {-2, 1, -3, -4, 5}},
        {Rope{RopeMode::halves, 4, 1, pi, 2}, {{{4}, {1, 2, 3, 4}}, {{1}, {1}, i32}, {{2}, {2, 1}}}, {-6, -4, 2, -8}},
        {TimestepEmbedding{5, 4}, {{{1}, {pi}}}, {-1, 0, 0, 1, 0}},
        {Arange{1, 2, 0.4f}, {}, {1, 1.4f, 1.8f}},
        {GetRelativePositions{}, {{{1, 3}, {-1, 0, 1}, f16}}, {0, -1, 1, 0}},
        {AddRelativePositions{}, {{{4}, {1, 2, 3, 4}}, pair, {{2}, {100, 200}}}, {111, 122, 213, 224}},

        {Im2Col{{2, 1, 1}, {}, false, f16}, {square, wide}, {0, 1, 0, 4, 2, 3, 5, 6}},
        {Im2Col{{}, {}, true, Type::f32}, {square, wide}, {1, 2, 4, 5, 2, 3, 5, 6}},
        {Im2Col3d{{}, 1, Type::f32}, {{{1, 1, 2}, {0, 0}}, {{2, 1, 2}, {1, 2, 3, 4}}}, {1, 3, 2, 4}},
        {Conv2d{}, {square, wide}, {37, 47}},
        {Conv2d{{1, 1, 2}, {2, 0, 1}}, {pair, wide}, {40, 70, 20}},
        {DepthwiseConv2d{}, {{{1, 1, 1, 2}, {10, -1}}, {{2, 1, 2}, {1, 2, 3, 4}}}, {10, 20, -3, -4}},
        {Conv3d{{}, 2}, {{{1, 1, 2, 2}, {1, 10, 100, 1000}}, {{1, 1, 2, 2}, {1, 2, 3, 4}}}, {4321}},
        {ConvTranspose1d{2}, {{{3}, {1, 2, 3}}, pair}, {10, 20, 50, 40, 60}},
        {ConvTranspose2d{1}, {square, {{1, 2, 1, 2}, {1, 10, 0, 1}}}, {1, 2, 13, 24, 30, 40, 0, 0, 1, 2, 3, 4}},

        {Pool{PoolFunction::max, {2, 1, 0, 2}, {2, 1, 0, 1}}, {wide}, {5, 6}},
        {Pool{PoolFunction::mean, {2, 2, 1, 2}, {2, 1, 0, 1}}, {wide}, {1.25f, 4}},
        {Pool{PoolFunction::mean_inside, {2, 2, 1, 2}, {2, 1, 0, 1}}, {wide}, {2.5f, 4}},
        {Resize{{4, 1, 1, 1}, ResizeFilter::nearest, false}, {pair}, {10, 10, 20, 20}},
        {Resize{{4, 1, 1, 1}, ResizeFilter::bilinear, false}, {pair}, {10, 12.5f, 17.5f, 20}},
        {Resize{{3, 1, 1, 1}, ResizeFilter::bilinear, true}, {pair}, {10, 15, 20}},
        {Resize{{2, 1, 1, 1}, ResizeFilter::bilinear_antialiased, false}, {{{4}, {7, 0, 7, 14}}}, {4, 9}},
        {Resize{{5, 1, 1, 1}, ResizeFilter::bicubic, true}, {{{3}, {0, 0, 32}}}, {0, -3, 0, 16, 32}},
        {SplitWindows{2}, {{{1, 3, 2}, {1, 2, 3, 4, 5, 6}}}, {1, 2, 4, 5, 3, 0, 6, 0}},
        {JoinWindows{2, 3, 2}, {{{1, 2, 2, 2}, {1, 2, 4, 5, 3, 0, 6, 0}}}, {1, 2, 3, 4, 5, 6}},

        {SsmConv{}, {wide, {{2, 2}, {10, 1, 1, -1}}}, {12, -1, 23, -1}},
        // Below, one number is the state. It starts at 8 and halves with each of two tokens, and ends each result.
        {SsmScan{},
         {{{1, 1, 1, 2}, {99, 8}},
          two_tokens,
          {{1, 2}, {32, 32}},
          {{1}, {-ln2 / 32}},
          halving,
          two_tokens,
          {{1}, {1}, i32}},
         {20, 84, 42}},
        {RwkvWkv6{}, {two_tokens, two_tokens, two_tokens, {{1}, {10}}, halving, eight}, {18, 90, 6.5f}},
        {GatedLinearAttention{10}, {two_tokens, two_tokens, two_tokens, halving, eight}, {50, 130, 6.5f}},
        {RwkvWkv7{}, {two_tokens, halving, two_tokens, two_tokens, two_tokens, halving, eight}, {9, 35, 17.5f}},
        {SsmScan{2},
         {eight, two_tokens, {{1, 2}, {32, 32}}, {{1}, {-ln2 / 32}}, halving, two_tokens, {{1}, {0}, i32}},
         {20, 84, 42, 20}},
        {GatedDeltaNet{2},
         {two_tokens, two_tokens, two_tokens, {{1, 1, 2}, {-ln2, -ln2}}, halving, {{1, 2}, {8, 99}}},
         {2.5f, 1.5f, 2.5f, 0.75f}},
        {GatedDeltaNet{2, true, true},
         {two_tokens, two_tokens, two_tokens, {{1, 1, 2}, {-ln2, -ln2}}, halving, eight},
         {2.5f, 1.5f, 0.75f, 2.5f}},

        {AddId{}, {square, {{2, 1}, {10, 20}}, {{2}, {no_expert, 0}, i32}}, {1, 2, 13, 24}},
        {MulMatId{}, {{{2}, {1, 1}}, pair, {{2}, {0, no_expert}, i32}}, {30, 0}},
        {Glu{GluFunction::swiglu_clamp, false, 0, ln3},
         {{{2}, {5, 5}}, {{2}, {1, -9}}},
         {0.75f * ln3, -0.75f * ln3 * ln3}},
        {Rope{.mode = RopeMode::adjacent, .dims = 2, .magnitude = 2, .offset = 1},
         {{{4}, {1, 2, 3, 4}}, {{1}, {0}, i32}},
         {1, 4, 6, 4}},
        {Col2Im1d{2, 1, 1}, {wide}, {2, 7, 5}},
        // Two heads match the first key by 3 and -1, and the second by 6 and -2.
        {LightningIndexer{},
         {{{1, 2}, {3, -1}}, {{1, 1, 3}, {1, 2, NAN}}, pair, {{3}, {0, 1, -inf}, f16}},
         {30, 61, -inf}},
        {TopKMask{}, {{{4}, {1, 2, 3, 4}, f16}, {{3}, {3, 7, 0}, i32}}, {1, -inf, -inf, 4}},
        // Of two picks, the one with a score stands for cells 1 and 9. Cell 3 is kept as well.
        {TopKMask{},
         {{{4}, {1, 2, 3, 4}}, {{2}, {0, 1}, i32}, {{2}, {-inf, 0}}, {{2, 2}, {0, 2, 1, 9}, i32}, {{1}, {3}, i32}},
         {-inf, 2, -inf, 4}},
        // The softmaxes are 1/4, 3/4 and 1/2, 1/2.
        {HyperConnectionWeights{0, 1},
         {{{8}, {9, 9, 9, 9, 0, ln3 / 2, 0, 0}}, {{3}, {9, 9, 2}}, {{8}, {9, 9, 9, 9, 1, 1, 5, 5}}},
         {1 / 3.f, 0.6f, 2 / 3.f, 0.4f}},
        {HyperConnectionRead{}, {square, pair}, {70, 100}},
        {HyperConnectionRead{2, true}, {square, {{2, 2}, {0, ln3, ln3, 0}}}, {5.5f, 7}},
        {HyperConnectionWrite{}, {pair, square, {{2}, {1, 2}}}, {11, 22, 23, 44}},
        {HyperConnectionWrite{}, {pair, square, {{2}, {1, 2}}, {{2, 2}, {0, 1, 2, 0}}}, {16, 28, 21, 42}},
        {Sleep{1}, {pair}, {10, 20}},

        {RepeatBack{{1, 2, 1, 1}}, {wide}, {6, 15}},
        {UnaryBack{{UnaryFunction::square}}, {pair, {{2}, {1, -2}}}, {20, -80}},
        // What is along the row itself changes nothing.
        {NormBack{0, false}, {{{2}, {1, 3}}, {{2}, {2, 2}}}, {-0.5f, 0.5f}},
        {NormBack{0, true}, {pair, {{2}, {1, 3}}}, {0, 0}},
        {SoftMaxBack{2}, {pair, {{2}, {0.5f, 0.5f}}}, {-5, 5}},
        {CrossEntropyBack{}, {eight, {{2, 2}, {0, ln3, 0, 0}}, {{2}, {0, -1}, i32}}, {-3, 3, 0, 0}},
        {GetRowsBack{2}, {square, {{2}, {1, 1}, i32}}, {0, 0, 4, 6}},
        {ExpertsBack{2}, {two_tokens, {{2, 1, 2}, {1, 2, 3, 4}}, {{1, 2}, {1, 1}, i32}}, {0, 0, 7, 10}},
        {Im2ColBack{{3, 1, 1, 1}, {}, 1}, {square, pair}, {1, 5, 4}},
        {PoolBack{{PoolFunction::max, {2, 1, 0, 2}, {}}}, {pair, {{3}, {1, 5, 2}}}, {0, 30, 0}},
        // The weights are 1/4 and 3/4, and the scores' gradients -15 and 15.
        {FlashAttentionBack{1, 0},
         {{{1}, {1}}, {{1, 2}, {0, ln3}}, {{1, 2}, {10, 20}}, {{2}, {0, 0}, f16}, eight},
         {15 * ln3, -15, 15, 2, 6}},
        // The state decays to 4, and becomes 4 + (6 - 4) / 2.
        {GatedDeltaNetBack{},
         {{{1}, {2}}, {{1}, {1}}, {{1}, {6}}, {{1}, {-ln2}}, {{1}, {0.5f}}, eight, {{1, 2}, {1, 0}}},
         {5, -2, 1, 4, 4}},
        {Moment{true}, {pair, {{2}, {2, 4}}, {{7}, {0, 0, 0.5f, 0, 0, 0, 0}}}, {7, 18}},
        {AdamW{}, {pair, {{2}, {3, -5}}, {{2}, {1, 4}}, {{7}, {0.5f, 0, 0, 1, 1, 2, 4}}}, {4, 11}},
        {Sgd{}, {pair, {{2}, {2, 4}}, {{2}, {0.5f, 1}}}, {4, 8}},
    };
    return all;
}

}  // namespace tenon::reference
