#pragma once

#include <bit>

#include "abi/release.h"
#include "abi/tensor.h"
#include "ir/op.h"

namespace tenon::abi {

/// A node's op_params, as 32-bit slots, and the type and shape that it was given.
class Slots {
public:
    explicit Slots(const ggml_tensor& node) : node_(node) {}

    int32_t integer(int slot) const { return node_.op_params[slot]; }
    float real(int slot) const { return std::bit_cast<float>(integer(slot)); }
    bool flag(int slot) const { return integer(slot) != 0; }

    Type type() const { return type_of(node_.type); }
    ir::Shape shape() const { return {node_.ne[0], node_.ne[1], node_.ne[2], node_.ne[3]}; }
    const ggml_tensor& node() const { return node_; }

private:
    const ggml_tensor& node_;
};

class Chain;

/// What one of ggml's op numbers means. Defining one, beside the op's C functions, enters it in the table.
struct Mapping {
    using Reader = ir::Operation (*)(Slots);
    /// Passes the gradient of a node's result on to its sources.
    using Rule = void (*)(Chain&);

    /// `reader` is null for a view, and `rule` for an op that has no gradient.
    Mapping(ggml_op op, const char* op_name, const char* op_symbol, Reader reader = nullptr, Rule rule = nullptr,
            int unread_source = -1) noexcept;

    const char* name;
    const char* symbol;
    Reader read;
    Rule differentiate;
    /// The source that gives only a shape or a place, if any.
    int unread;
};

/// Throws for a number that is no op.
const Mapping& mapping_of(ggml_op op);

template <class Params>
ir::Operation operation(const Params& params) {
    return ir::Operation::of(params);
}

/// The Reader for an op that has nothing in its slots.
template <class Params>
ir::Operation no_slots(Slots /*slots*/) {
    return operation(Params{});
}

}  // namespace tenon::abi
