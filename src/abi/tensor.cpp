#include "abi/tensor.h"

#include <algorithm>
#include <cstdarg>
#include <new>

#include "abi/boundary.h"

namespace tenon::abi {
namespace {

/// Multiplies and adds, and remembers whether any step overflowed.
class CheckedArithmetic {
public:
    int64_t times(int64_t a, int64_t b) {
        overflowed_ |= __builtin_mul_overflow(a, b, &a);
        return a;
    }
    int64_t plus(int64_t a, int64_t b) {
        overflowed_ |= __builtin_add_overflow(a, b, &a);
        return a;
    }
    bool overflowed() const { return overflowed_; }

private:
    bool overflowed_ = false;
};

/// Once this has passed, no product of the tensor's lengths overflows, in elements or in bytes.
ir::Layout checked_dense(const ir::TensorType& tensor) {
    const TypeInfo& element = info(tensor.type);
    CheckedArithmetic checked;
    int64_t elements = 1;
    for (const int64_t length : tensor.shape) {
        require(length >= 0, "{} has a negative length", tensor);
        elements = checked.times(elements, std::max<int64_t>(length, 1));
    }
    if (element.block_elements != 1) {
        require(tensor.shape[0] % element.block_elements == 0, "rows of {} are not whole blocks of {} elements", tensor,
                element.block_elements);
    }
    checked.times(elements, element.block_bytes);
    require(!checked.overflowed(), "{} is too large to address", tensor);
    return ir::Layout::dense(tensor);
}

void check_inside(const ggml_tensor& owner, const ir::Layout& view, size_t offset) {
    if (view.empty()) return;
    const TypeInfo& element = info(view.type);
    CheckedArithmetic checked;
    int64_t extent = element.block_bytes;
    for (int axis = 0; axis < ir::max_dims; ++axis) {
        const int64_t steps = (axis == 0 ? view.shape[0] / element.block_elements : view.shape[axis]) - 1;
        require(steps == 0 || view.strides[axis] >= 0, "a view {} has a negative stride along axis {}", view, axis);
        extent = checked.plus(extent, checked.times(steps, view.strides[axis]));
    }
    require(!checked.overflowed(), "the strides of a view {} are too large to address", view);
    const size_t available = bytes_of(owner);
    if (offset > available || static_cast<size_t>(extent) > available - offset) {
        fail("a view {} spanning {} bytes from offset {} does not fit in {}, which has {} bytes", view,
             Grouped{static_cast<size_t>(extent)}, Grouped{offset}, label(owner), Grouped{available});
    }
}

ggml_tensor* emplace(ggml_context* context, const ir::Layout& layout, size_t data_bytes) {
    void* const place = allocate_object(context, GGML_OBJECT_TYPE_TENSOR, tensor_struct_bytes() + data_bytes);
    auto* const tensor = new (place) ggml_tensor{};
    std::memset(static_cast<void*>(tensor + 1), 0, tensor_struct_bytes() - sizeof *tensor);
    tensor->type = to_ggml(layout.type);
    std::ranges::copy(layout.shape, tensor->ne);
    std::ranges::copy(layout.strides, tensor->nb);
    if (data_bytes != 0) tensor->data = static_cast<std::byte*>(place) + tensor_struct_bytes();
    return tensor;
}

ggml_tensor& owner_of(ggml_tensor& tensor) {
    return tensor.view_src != nullptr ? *tensor.view_src : tensor;
}

ggml_tensor* emplace_view(ggml_context* context, ggml_tensor& owner, const ir::Layout& layout, size_t offset) {
    ggml_tensor* const view = emplace(context, layout, 0);
    view->view_src = &owner;
    view->view_offs = offset;
    if (owner.data != nullptr) view->data = static_cast<std::byte*>(owner.data) + offset;
    return view;
}

ggml_tensor* checked_view(ggml_context* context, ggml_tensor* source, const ir::Layout& layout, size_t offset) {
    ggml_tensor& owner = owner_of(deref(source, "the view's source"));
    // The sum may wrap on purpose: a view of a view can begin before it, so long as it stays inside the owner.
    if (&owner != source) offset += source->view_offs;
    check_inside(owner, layout, offset);
    return emplace_view(context, owner, layout, offset);
}

void add_flag(ggml_tensor* tensor, ggml_tensor_flag flag) {
    guard([&] { deref(tensor, "the tensor").flags |= flag; });
}

}  // namespace

void fail_null(const char* what) {
    fail("{} is NULL; an earlier call may have failed", what);
}

Type type_of(ggml_type type) {
    const std::optional<Type> known = type_from_id(type);
    if (!known) fail("{} is not the number of a tensor type", static_cast<int>(type));
    return *known;
}

ggml_tensor* new_tensor(ggml_context* context, const ir::TensorType& type) {
    const ir::Layout layout = checked_dense(type);
    return emplace(context, layout, deref(context, "the context").no_alloc ? 0 : layout.extent());
}

ggml_tensor* new_view(ggml_context* context, ggml_tensor* source, const ir::TensorType& type, size_t offset) {
    return checked_view(context, source, checked_dense(type), offset);
}

ggml_tensor* new_strided_view(ggml_context* context, ggml_tensor* source, const ir::Layout& layout, size_t offset) {
    checked_dense(layout);
    return checked_view(context, source, layout, offset);
}

ggml_tensor* new_twin(ggml_context* context, const ggml_tensor& original) {
    void* const place = allocate_object(context, GGML_OBJECT_TYPE_TENSOR, tensor_struct_bytes());
    return static_cast<ggml_tensor*>(std::memcpy(place, &original, tensor_struct_bytes()));
}

ggml_tensor* new_alias(ggml_context* context, ggml_tensor* source) {
    ggml_tensor& owner = owner_of(deref(source, "the view's source"));
    ggml_tensor* const alias =
        emplace_view(context, owner, layout_of(*source), &owner != source ? source->view_offs : 0);
    set_name(*alias, name_of(*source), " (view)");
    return alias;
}

void set_name(ggml_tensor& tensor, std::string_view stem, std::string_view suffix) {
    char* const name = reinterpret_cast<char*>(&tensor) + offsetof(ggml_tensor, name);
    const size_t capacity = max_name() - 1;
    size_t length = std::min(stem.size(), capacity);
    if (length != 0) std::memmove(name, stem.data(), length);
    length += suffix.copy(name + length, capacity - length);
    name[length] = '\0';
}

std::string label(const ggml_tensor& tensor) {
    const ir::TensorType type = layout_of(tensor);
    return tensor.name[0] == '\0' ? describe(type) : format("'{}' {}", name_of(tensor), type);
}

}  // namespace tenon::abi

using namespace tenon;
using namespace tenon::abi;

ggml_tensor* ggml_new_tensor(ggml_context* ctx, ggml_type type, int n_dims, const int64_t* ne) {
    return guard([&] {
        require(n_dims >= 1 && n_dims <= GGML_MAX_DIMS, "a tensor has 1 to {} axes, not {}", GGML_MAX_DIMS, n_dims);
        ir::Shape shape{1, 1, 1, 1};
        std::copy_n(&deref(ne, "the shape"), n_dims, shape.begin());
        return new_tensor(ctx, {type_of(type), shape});
    });
}

ggml_tensor* ggml_new_tensor_1d(ggml_context* ctx, ggml_type type, int64_t ne0) {
    return ggml_new_tensor_4d(ctx, type, ne0, 1, 1, 1);
}

ggml_tensor* ggml_new_tensor_2d(ggml_context* ctx, ggml_type type, int64_t ne0, int64_t ne1) {
    return ggml_new_tensor_4d(ctx, type, ne0, ne1, 1, 1);
}

ggml_tensor* ggml_new_tensor_3d(ggml_context* ctx, ggml_type type, int64_t ne0, int64_t ne1, int64_t ne2) {
    return ggml_new_tensor_4d(ctx, type, ne0, ne1, ne2, 1);
}

ggml_tensor* ggml_new_tensor_4d(ggml_context* ctx, ggml_type type, int64_t ne0, int64_t ne1, int64_t ne2, int64_t ne3) {
    return guard([&] { return new_tensor(ctx, {type_of(type), {ne0, ne1, ne2, ne3}}); });
}

ggml_tensor* ggml_dup_tensor(ggml_context* ctx, const ggml_tensor* src) {
    return guard([&] { return new_tensor(ctx, layout_of(deref(src, "the tensor"))); });
}

ggml_tensor* ggml_view_tensor(ggml_context* ctx, ggml_tensor* src) {
    return guard([&] { return new_alias(ctx, src); });
}

const char* ggml_get_name(const ggml_tensor* tensor) {
    return guard([&] { return &deref(tensor, "the tensor").name[0]; });
}

ggml_tensor* ggml_set_name(ggml_tensor* tensor, const char* name) {
    return guard([&] {
        set_name(deref(tensor, "the tensor"), &deref(name, "the name"));
        return tensor;
    });
}

ggml_tensor* ggml_format_name(ggml_tensor* tensor, const char* fmt, ...) {
    if (fmt == nullptr) return ggml_set_name(tensor, nullptr);
    // Not straight into the tensor, whose present name may be among the arguments.
    char name[releases::long_max_name] = "";
    va_list arguments;
    va_start(arguments, fmt);
    std::vsnprintf(name, sizeof name, fmt, arguments);
    va_end(arguments);
    return ggml_set_name(tensor, name);
}

void ggml_set_input(ggml_tensor* tensor) {
    add_flag(tensor, GGML_TENSOR_FLAG_INPUT);
}

void ggml_set_output(ggml_tensor* tensor) {
    add_flag(tensor, GGML_TENSOR_FLAG_OUTPUT);
}

void ggml_set_param(ggml_tensor* tensor) {
    add_flag(tensor, GGML_TENSOR_FLAG_PARAM);
}

void ggml_set_loss(ggml_tensor* tensor) {
    add_flag(tensor, GGML_TENSOR_FLAG_LOSS);
}
