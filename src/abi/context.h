#pragma once

#include <cstddef>
#include <exception>

#include "ggml-cpp.h"

/// Precedes each thing in a pool. Clients size their pools by ggml_tensor_overhead(), so it is as large as ggml's.
struct alignas(GGML_MEM_ALIGN) ggml_object {
    /// Of the payload, from the start of the pool.
    size_t offset;
    /// Of the payload, padded.
    size_t size;
    ggml_object_type type;
};

/// Objects lie end to end in the first `used` bytes of the pool.
struct ggml_context {
    std::byte* pool;
    size_t size;
    size_t used;
    bool owns_pool;
    bool no_alloc;
};

namespace tenon::abi {

/// For tensors without data. Throws if there is no memory.
ggml_context_ptr new_context(size_t bytes);

/// Uninitialised bytes from the pool. Throws if there is no room.
void* allocate_object(ggml_context* context, ggml_object_type type, size_t bytes);

/// Tensors in order of creation; null after the last.
ggml_tensor* first_tensor(const ggml_context& context);
ggml_tensor* next_tensor(const ggml_context& context, const ggml_tensor& tensor);

/// For a call that makes several objects: gives them all back if an exception leaves the scope.
class Rollback {
public:
    explicit Rollback(ggml_context* context) : context_(context), used_(context != nullptr ? context->used : 0) {}
    Rollback(const Rollback&) = delete;
    Rollback& operator=(const Rollback&) = delete;
    ~Rollback() {
        if (context_ != nullptr && std::uncaught_exceptions() > exceptions_) context_->used = used_;
    }

private:
    ggml_context* context_;
    size_t used_;
    int exceptions_ = std::uncaught_exceptions();
};

}  // namespace tenon::abi
