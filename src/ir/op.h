#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <type_traits>

#include "ir/layout.h"

namespace tenon::ir {

inline constexpr int max_inputs = 10;

/// An op's position in the table of ops.h. It is not ggml's number, and is not stable between releases.
using OpId = uint16_t;

/// Gives `value`, the id of the op whose parameters are a `Params`. Defined with the table.
template <class Params>
struct OpIdOf;

/// One of the structs of ops.h, held as plain bytes.
class Operation {
public:
    Operation() = default;

    template <class Params>
    static Operation of(const Params& params) {
        static_assert(std::is_trivially_copyable_v<Params> && sizeof(Params) <= sizeof(bytes_));
        Operation operation;
        operation.id_ = OpIdOf<Params>::value;
        if constexpr (!std::is_empty_v<Params>) std::memcpy(operation.bytes_.data(), &params, sizeof params);
        return operation;
    }

    OpId id() const { return id_; }

    template <class Params>
    bool is() const {
        return id_ == OpIdOf<Params>::value;
    }

    template <class Params>
    Params as() const {
        Params params{};
        if constexpr (!std::is_empty_v<Params>) std::memcpy(static_cast<void*>(&params), bytes_.data(), sizeof params);
        return params;
    }

    bool operator==(const Operation& other) const;

private:
    OpId id_ = 0;
    std::array<std::byte, 78> bytes_{};
};

/// An op's inputs, as its shape rule and a back end's support check see them.
struct Inputs {
    /// Null where an optional input is absent.
    std::array<const Layout*, max_inputs> layouts{};
    /// For messages only; null or empty where unknown.
    std::array<const char*, max_inputs> names{};

    bool has(int index) const { return layouts[index] != nullptr; }
};

/// A row of the op table, for code that does not know the op's type.
struct OpInfo {
    std::string_view name;
    /// The output may lie exactly on an input that has the same layout.
    bool may_overwrite_input;
    /// The shape rule. Throws an Error that names the op and the shapes if the inputs do not fit.
    TensorType (*result)(const Operation&, const Inputs&);
    /// Null if the parameters are equal only when their bytes are.
    bool (*equal)(const Operation&, const Operation&);
};

const OpInfo& info(OpId id);
OpId op_count();

}  // namespace tenon::ir
