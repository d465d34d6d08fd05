#pragma once

#include <bitset>

#include "abi/ops/expression.h"

namespace tenon::abi {

class BackwardPass;

/// One step of the chain rule: what an op's gradient rule is given. Gradients are F32, and have their tensors' shapes
/// but any strides. A source that needs a gradient and is given none is an error.
class Chain {
public:
    Chain(BackwardPass& pass, Expression node, Expression of_result)
        : result(node), gradient(of_result), slots(*node), pass_(pass) {}

    const Expression result;
    /// Of the result.
    const Expression gradient;
    const Slots slots;

    Expression source(int index) const;
    bool wants(int index) const;
    /// The node's slots, for making another like it.
    SlotValues slot_values() const;

    /// `make` returns this node's share of the source's gradient. It is called only if that is needed.
    template <class Make>
    void give(int index, Make make) {
        if (wants(index)) add(index, make());
    }
    /// For a node that is a window on its first source.
    void give_through_window();

    /// Differentiates `equal` instead, which is made from the node's sources and has its value.
    void as(Expression equal);

    bool has_served(int index) const { return served_[index]; }

private:
    void add(int index, Expression share);

    BackwardPass& pass_;
    std::bitset<GGML_MAX_SRC> served_;
};

/// gradient * f'(x).
Expression unary_back(Expression gradient, Expression x, const ir::Unary& function);

}  // namespace tenon::abi
