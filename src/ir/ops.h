#pragma once

#include <type_traits>

#include "ir/op.h"
#include "ir/ops/attention.h"
#include "ir/ops/convolution.h"
#include "ir/ops/elementwise.h"
#include "ir/ops/gradient.h"
#include "ir/ops/host.h"
#include "ir/ops/hyper_connection.h"
#include "ir/ops/image.h"
#include "ir/ops/matrix.h"
#include "ir/ops/movement.h"
#include "ir/ops/norm.h"
#include "ir/ops/optimizer.h"
#include "ir/ops/position.h"
#include "ir/ops/recurrent.h"
#include "ir/ops/reduce.h"
#include "ir/ops/sparse_attention.h"

// The op table. An op is a struct with:
//   name                   for messages
//   may_overwrite_input    optional; true if every back end can write the output exactly over input 0
//   its parameters         as members
//   operator==             if there is padding between or after them, which makes their bytes unfit to compare
//   result(inputs...)      the shape rule, whose arguments name the inputs in order
namespace tenon::ir {

template <class... Ops>
struct OpList {
    static constexpr OpId size = sizeof...(Ops);

    /// `size` if the op is not listed.
    template <class Params>
    static constexpr OpId index_of() {
        OpId index = 0;
        for (const bool found : {std::is_same_v<Params, Ops>...}) {
            if (found) break;
            ++index;
        }
        return index;
    }
};

// clang-format off
using AllOps = OpList<
    Copy, Repeat, Concat, GetRows, SetRows, Insert, Pad, Roll,
    Add, Sub, Mul, Div, AddId, Scale, Clamp, Fill, Unary, Glu,
    Norm, RmsNorm, L2Norm, GroupNorm,
    Sum, SumRows, Mean, CumSum, CountEqual, CrossEntropy, ArgMax, Argsort, TopK,
    MulMat, MulMatId, OutProd, SolveTriangular, Diagonal, Triangle,
    SoftMax, FlashAttention, LightningIndexer, TopKMask,
    HyperConnectionWeights, HyperConnectionRead, HyperConnectionWrite,
    Rope, TimestepEmbedding, Arange, GetRelativePositions, AddRelativePositions,
    Im2Col, Im2Col3d, Conv2d, DepthwiseConv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, Col2Im1d,
    Pool, Resize, SplitWindows, JoinWindows,
    SsmConv, SsmScan, RwkvWkv6, GatedLinearAttention, RwkvWkv7, GatedDeltaNet,
    HostCall, Sleep,
    RepeatBack, UnaryBack, NormBack, SoftMaxBack, CrossEntropyBack, GetRowsBack, ExpertsBack, Im2ColBack, PoolBack,
    FlashAttentionBack, GatedDeltaNetBack,
    Moment, AdamW, Sgd>;
// clang-format on

template <class Params>
struct OpIdOf {
    static constexpr OpId value = AllOps::index_of<Params>();
    static_assert(value < AllOps::size, "add the op to AllOps");
};

}  // namespace tenon::ir
