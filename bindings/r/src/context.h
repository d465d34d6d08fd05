#pragma once

#include <ggml-cpp.h>

#include <cstdlib>
#include <map>
#include <set>
#include <vector>

#include "object.h"

// Tensors point into contexts and buffers, and the library trusts those pointers. Two rules keep them sound: a context
// keeps alive all that its tensors point into, and whatever is freed explicitly first cuts the pointers to it.
namespace tenon::r {

class Context;

/// Something that tensors point into.
class Storage : public Object {
public:
    ~Storage() override { set_bytes(0); }

    /// Of all storage together. R cannot see these bytes, so they do not make it collect garbage.
    static size_t total_bytes();

protected:
    void set_bytes(size_t bytes);

    /// Calls `detach` on every tensor that may point here.
    void evict_users();
    virtual void detach(ggml_tensor& tensor) const = 0;

private:
    friend class Context;
    std::set<Context*> users_;
    size_t bytes_ = 0;
};

class Context : public Storage {
public:
    static constexpr Kind kind{"ggml_context", "a context"};

    Context(size_t bytes, bool no_alloc);
    ~Context() override;

    static Context& of(const ggml_tensor& tensor);

    ggml_context* get() const { return context_.get(); }
    /// Changes whenever the tensors are discarded.
    uint64_t generation() const { return generation_; }
    void reset();

    /// Call these before tensors here come to point to the argument.
    void use(Storage& storage);
    void use(const ggml_tensor& tensor);

private:
    friend class Storage;

    void release() override;
    void detach(ggml_tensor& tensor) const override;
    void drop_used();

    std::unique_ptr<void, decltype(&std::free)> pool_{nullptr, std::free};
    ggml_context_ptr context_;
    uint64_t generation_ = 0;
    std::map<Storage*, std::shared_ptr<Storage>> used_;
};

/// Keeps a context alive, and knows whether it still has the contents that it had.
class Claim {
public:
    explicit Claim(Context& context) : context_(share(context)), generation_(context.generation()) {}
    bool holds() const { return context_->generation() == generation_; }

private:
    std::shared_ptr<Context> context_;
    uint64_t generation_;
};

/// Whether a source stands for one whose context has been freed or reset.
bool is_lost(const ggml_tensor* tensor);

/// Whether an allocator or a scheduler has fused the op that makes this tensor with the next, and so given it no bytes.
bool is_fused_away(const ggml_tensor& tensor);

void forget_memory(ggml_tensor& tensor);

/// Brings `data` up to date: an allocator that grows moves its memory, and a view's source may have moved or gone.
void refresh(ggml_tensor& tensor);

class Tensor : public Object {
public:
    static constexpr Kind kind{"ggml_tensor", "a tensor"};

    explicit Tensor(ggml_tensor* tensor) : tensor_(tensor), claim_(Context::of(*tensor)) {}

    const char* problem() const override {
        return claim_.holds() ? nullptr : "belongs to a context that has been freed or reset";
    }

    ggml_tensor* get() const {
        refresh(*tensor_);
        return tensor_;
    }

private:
    ggml_tensor* tensor_;
    Claim claim_;
};

}  // namespace tenon::r
