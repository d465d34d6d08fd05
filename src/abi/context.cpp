#include "abi/context.h"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>

#include "abi/boundary.h"
#include "abi/tensor.h"
#include "base/arithmetic.h"
#include "base/log.h"

namespace tenon::abi {
namespace {

constexpr size_t pool_alignment = 64;

/// The object that begins `position` bytes into the pool; null at the end.
ggml_object* object_at(const ggml_context& context, size_t position) {
    return position < context.used ? reinterpret_cast<ggml_object*>(context.pool + position) : nullptr;
}

size_t end_of(const ggml_object& object) {
    return object.offset + object.size;
}

ggml_tensor* first_tensor_from(const ggml_context& context, size_t position) {
    for (; const ggml_object* object = object_at(context, position); position = end_of(*object)) {
        if (object->type == GGML_OBJECT_TYPE_TENSOR) {
            return reinterpret_cast<ggml_tensor*>(context.pool + object->offset);
        }
    }
    return nullptr;
}

const char* name_of(ggml_object_type type) {
    return type == GGML_OBJECT_TYPE_TENSOR ? "tensor" : type == GGML_OBJECT_TYPE_GRAPH ? "graph" : "buffer";
}

[[noreturn]] void fail_full(const ggml_context& context, ggml_object_type type, size_t bytes) {
    const size_t most = SIZE_MAX - 2 * sizeof(ggml_object);
    const size_t needed = sizeof(ggml_object) + round_up(std::min(bytes, most), GGML_MEM_ALIGN);
    fail("the context is full: a {} needs {} bytes, and {} of {} are free. Give ggml_init a larger mem_size.",
         name_of(type), Grouped{needed}, Grouped{context.size - context.used}, Grouped{context.size});
}

ggml_context* new_context(const ggml_init_params& params) {
    auto context = std::make_unique<ggml_context>();
    context->no_alloc = params.no_alloc;
    if (params.mem_buffer != nullptr) {
        require(reinterpret_cast<uintptr_t>(params.mem_buffer) % GGML_MEM_ALIGN == 0,
                "ggml_init: mem_buffer {} is not aligned to {} bytes", params.mem_buffer, GGML_MEM_ALIGN);
        context->pool = static_cast<std::byte*>(params.mem_buffer);
        context->size = params.mem_size;
        return context.release();
    }
    if (params.mem_size <= PTRDIFF_MAX - pool_alignment) {
        context->size = round_up(std::max<size_t>(params.mem_size, 1), GGML_MEM_ALIGN);
        context->pool =
            static_cast<std::byte*>(std::aligned_alloc(pool_alignment, round_up(context->size, pool_alignment)));
    }
    require(context->pool != nullptr, "ggml_init: cannot allocate {} bytes", Grouped{params.mem_size});
    context->owns_pool = true;
    return context.release();
}

}  // namespace

ggml_context_ptr new_context(size_t bytes) {
    ggml_context_ptr context(ggml_init({bytes, nullptr, true}));
    require(context != nullptr, "cannot allocate {} bytes to describe a graph", Grouped{bytes});
    return context;
}

void* allocate_object(ggml_context* context, ggml_object_type type, size_t bytes) {
    const size_t free = deref(context, "the context").size - context->used;
    const size_t padded = round_up(bytes, GGML_MEM_ALIGN);
    if (bytes > free || sizeof(ggml_object) + padded > free) fail_full(*context, type, bytes);
    const auto* object =
        new (context->pool + context->used) ggml_object{context->used + sizeof(ggml_object), padded, type};
    context->used = end_of(*object);
    return context->pool + object->offset;
}

ggml_tensor* first_tensor(const ggml_context& context) {
    return first_tensor_from(context, 0);
}

ggml_tensor* next_tensor(const ggml_context& context, const ggml_tensor& tensor) {
    const size_t position = reinterpret_cast<uintptr_t>(&tensor) - reinterpret_cast<uintptr_t>(context.pool);
    if (position < sizeof(ggml_object) || position >= context.used) fail("{} is not in this context", label(tensor));
    return first_tensor_from(context, end_of(*object_at(context, position - sizeof(ggml_object))));
}

}  // namespace tenon::abi

using namespace tenon;
using namespace tenon::abi;

ggml_context* ggml_init(ggml_init_params params) {
    fix_tensor_layout();
    return guard_reporting<ggml_context*>(nullptr, [&] { return new_context(params); });
}

void ggml_free(ggml_context* ctx) {
    if (ctx != nullptr && ctx->owns_pool) std::free(ctx->pool);
    delete ctx;
}

void ggml_reset(ggml_context* ctx) {
    if (ctx != nullptr) ctx->used = 0;
}

size_t ggml_used_mem(const ggml_context* ctx) {
    return guard([&] { return deref(ctx, "the context").used; });
}

size_t ggml_get_mem_size(const ggml_context* ctx) {
    return guard([&] { return deref(ctx, "the context").size; });
}

void* ggml_get_mem_buffer(const ggml_context* ctx) {
    return guard([&] { return deref(ctx, "the context").pool; });
}

bool ggml_get_no_alloc(ggml_context* ctx) {
    return guard([&] { return deref(ctx, "the context").no_alloc; });
}

void ggml_set_no_alloc(ggml_context* ctx, bool no_alloc) {
    guard([&] { deref(ctx, "the context").no_alloc = no_alloc; });
}

size_t ggml_tensor_overhead() {
    return sizeof(ggml_object) + tensor_struct_bytes();
}

void* ggml_new_buffer(ggml_context* ctx, size_t nbytes) {
    return guard([&] { return allocate_object(ctx, GGML_OBJECT_TYPE_WORK_BUFFER, nbytes); });
}

ggml_tensor* ggml_get_first_tensor(const ggml_context* ctx) {
    return guard([&] { return first_tensor(deref(ctx, "the context")); });
}

ggml_tensor* ggml_get_next_tensor(const ggml_context* ctx, ggml_tensor* tensor) {
    return guard([&] { return next_tensor(deref(ctx, "the context"), deref(tensor, "the tensor")); });
}

ggml_tensor* ggml_get_tensor(ggml_context* ctx, const char* name) {
    return guard([&] {
        const std::string_view wanted = &deref(name, "the name");
        ggml_tensor* tensor = first_tensor(deref(ctx, "the context"));
        while (tensor != nullptr && name_of(*tensor) != wanted) tensor = next_tensor(*ctx, *tensor);
        return tensor;
    });
}

size_t ggml_get_max_tensor_size(const ggml_context* ctx) {
    return guard([&] {
        size_t largest = 0;
        for (auto* tensor = first_tensor(deref(ctx, "the context")); tensor; tensor = next_tensor(*ctx, *tensor)) {
            largest = std::max(largest, bytes_of(*tensor));
        }
        return largest;
    });
}

void ggml_print_object(const ggml_object* obj) {
    guard([&] {
        const ggml_object& object = deref(obj, "the object");
        std::string what = name_of(object.type);
        if (object.type == GGML_OBJECT_TYPE_TENSOR) what += " " + label(*reinterpret_cast<const ggml_tensor*>(obj + 1));
        log(LogLevel::info, "  offset {}, {} bytes: {}", Grouped{object.offset}, Grouped{object.size}, what);
    });
}

void ggml_print_objects(const ggml_context* ctx) {
    guard([&] {
        const ggml_context& context = deref(ctx, "the context");
        log(LogLevel::info, "context using {} of {} bytes", Grouped{context.used}, Grouped{context.size});
        for (auto* object = object_at(context, 0); object; object = object_at(context, end_of(*object))) {
            ggml_print_object(object);
        }
    });
}
