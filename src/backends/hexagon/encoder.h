#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "backends/hexagon/wire/protocol.h"
#include "device/stepping.h"
#include "ir/ops/position.h"

namespace tenon::hexagon {

/// A tensor at a host address.
struct Operand : ir::Layout {
    uintptr_t address = 0;
};

using OperandList = std::array<std::optional<Operand>, ir::max_inputs>;

/// A Program in the DSP's terms, but for its buffers, which are looked up each time that it is sent.
struct Draft {
    std::vector<wire::Op> ops;
    std::vector<wire::Tensor> tensors;
    /// For each tensor. One without an address lies in `constants`, at its offset.
    std::vector<std::optional<uintptr_t>> addresses;
    std::vector<uint32_t> constants;
    /// For each op, for messages.
    std::vector<std::string_view> names;
    /// Roughly, the multiplications in a run.
    double work = 0;
};

/// Translates ops to the DSP's.
class Encoder {
public:
    /// False, spoiling the draft, if the DSP cannot compute it.
    bool add(const ir::Operation& operation, const OperandList& in, const Operand& out);
    bool add(const device::Feed& feed, const Operand& out);

    Draft finish() && { return std::move(draft_); }

private:
    using Ids = std::initializer_list<uint32_t>;

    uint32_t id(const std::optional<Operand>& operand);
    uint32_t constant(wire::Element element, std::span<const uint32_t> words);
    bool emit(wire::Code code, const wire::Parameters& parameters, Ids inputs, const Operand& out);
    bool add_concat(int axis, const Operand& a, const Operand& b, const Operand& out);
    bool add_gated(const ir::Operation& operation, const OperandList& in, const Operand& out);
    bool add_rope(const ir::Rope& rope, const OperandList& in, const Operand& out);

    Draft draft_;
    std::string_view name_;
    std::map<std::tuple<uintptr_t, Type, ir::Shape, ir::Strides>, uint32_t> ids_;
};

}  // namespace tenon::hexagon
