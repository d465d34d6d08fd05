#include "ir/ops.h"

#include <concepts>
#include <utility>

#include "base/error.h"

namespace tenon::ir {
namespace {

template <class Argument>
Argument argument(const Inputs& inputs, int index) {
    if (inputs.has(index)) return Input{*inputs.layouts[index], inputs.names[index]};
    if constexpr (std::is_same_v<Argument, OptionalInput>) {
        return std::nullopt;
    } else {
        fail("input {} is missing", index);
    }
}

void require_at_most(const Inputs& inputs, int count) {
    for (int index = count; index < max_inputs; ++index) {
        require(!inputs.has(index), "there is an input {}, but the op takes {} at most", index, count);
    }
}

template <class Params, class... Arguments>
TensorType apply_rule(const Params& params, TensorType (Params::*rule)(const Arguments&...) const,
                      const Inputs& inputs) {
    require_at_most(inputs, sizeof...(Arguments));
    return [&]<int... index>(std::integer_sequence<int, index...>) {
        return (params.*rule)(argument<Arguments>(inputs, index)...);
    }
    (std::make_integer_sequence<int, sizeof...(Arguments)>());
}

template <class Params>
TensorType result_of(const Operation& operation, const Inputs& inputs) {
    const auto params = operation.as<Params>();
    try {
        if constexpr (requires { params.result(inputs); }) {
            return params.result(inputs);
        } else {
            return apply_rule(params, &Params::result, inputs);
        }
    } catch (const Error& error) {
        fail("{}: {}", std::string_view(Params::name), error.what());
    }
}

template <class Params>
constexpr OpInfo row_of() {
    constexpr bool overwrites = requires {
        requires Params::may_overwrite_input;
    };
    OpInfo row{Params::name, overwrites, result_of<Params>, nullptr};
    if constexpr (std::equality_comparable<Params>) {
        row.equal = [](const Operation& a, const Operation& b) { return a.as<Params>() == b.as<Params>(); };
    }
    return row;
}

template <class... Ops>
constexpr std::array<OpInfo, sizeof...(Ops)> table_of(OpList<Ops...> /*ops*/) {
    return {row_of<Ops>()...};
}

constexpr auto table = table_of(AllOps{});

}  // namespace

const OpInfo& info(OpId id) {
    return table[id];
}

bool Operation::operator==(const Operation& other) const {
    if (id_ != other.id_) return false;
    return bytes_ == other.bytes_ || (table[id_].equal != nullptr && table[id_].equal(*this, other));
}

OpId op_count() {
    return AllOps::size;
}

}  // namespace tenon::ir
