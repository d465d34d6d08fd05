#pragma once

#include <array>
#include <optional>
#include <type_traits>

#include "abi/boundary.h"
#include "abi/ops/mapping.h"
#include "ir/ops.h"

// How the C functions make nodes. A function fills ggml's slots; the node is then lowered as it will be when it runs,
// and the op table's shape rule checks it and gives its shape.
namespace tenon::abi {

/// A value for one slot of op_params.
struct Slot {
    Slot() = default;
    Slot(float value) : bits(std::bit_cast<int32_t>(value)) {}
    template <class T>
    requires(std::is_enum_v<T> || (std::is_integral_v<T> && sizeof(T) <= sizeof(int32_t))) Slot(T value)
        : bits(static_cast<int32_t>(value)) {}

    int32_t bits = 0;
};

using Sources = std::array<ggml_tensor*, GGML_MAX_SRC>;
using SlotValues = std::array<Slot, GGML_MAX_OP_PARAMS / sizeof(int32_t)>;

/// What the caller chooses about a result. The op's Reader sees the type and the shape, which default to those of
/// source 0, and uses them if its inputs leave them open.
struct Wanted {
    std::optional<ggml_type> type = std::nullopt;
    std::optional<ir::Shape> shape = std::nullopt;
    /// Makes the result an alias of this tensor, and not a new one.
    ggml_tensor* over = nullptr;
};

/// Throws, leaving the context as it was, if the sources do not fit the op.
ggml_tensor* new_node(ggml_context* context, ggml_op op, const Sources& sources, const SlotValues& slots = {},
                      const Wanted& wanted = {});

/// new_node under guard(): the whole of most C functions.
ggml_tensor* build(ggml_context* context, ggml_op op, const Sources& sources, const SlotValues& slots = {},
                   const Wanted& wanted = {});

/// The same, writing over source 0.
ggml_tensor* build_in_place(ggml_context* context, ggml_op op, const Sources& sources, const SlotValues& slots = {});

/// Applies the shape rule to a node as it stands.
ir::TensorType checked_result(const ggml_tensor& node);

/// For functions that take the result of one op only. `function` is the caller's name.
void require_op(const ggml_tensor* node, ggml_op op, const char* function);

/// A value that ggml keeps in a slot although its C type is wider.
Slot narrowed(int64_t value, const char* what);

inline ir::Shape shape_of(const ggml_tensor* tensor) {
    return Slots(deref(tensor, "a source tensor")).shape();
}

// For ops that are built from others. Like new_node, these throw.
ggml_tensor* reshaped(ggml_context* context, ggml_tensor* source, const ir::Shape& shape);
ggml_tensor* viewed(ggml_context* context, ggml_tensor* source, const ir::Layout& layout, size_t offset);
ggml_tensor* permuted(ggml_context* context, ggml_tensor* source, const std::array<int, ir::max_dims>& axes);
ggml_tensor* made_dense(ggml_context* context, ggml_tensor* source, const ir::Shape& shape);

}  // namespace tenon::abi
