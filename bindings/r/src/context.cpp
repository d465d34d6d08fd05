#include "context.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"

namespace tenon::r {
namespace {

size_t bytes_in_storage = 0;
std::map<const void*, Context*> contexts_by_pool;
ggml_tensor lost_tensor{};

/// The offset of the tensor's data in its buffer; huge if it lies before.
size_t offset_in_buffer(const ggml_tensor& tensor) {
    return reinterpret_cast<uintptr_t>(tensor.data) -
           reinterpret_cast<uintptr_t>(ggml_backend_buffer_get_base(tensor.buffer));
}

bool lies_in_buffer(const ggml_tensor& tensor) {
    const size_t size = ggml_backend_buffer_get_size(tensor.buffer);
    const size_t offset = offset_in_buffer(tensor);
    return offset <= size && ggml_nbytes(&tensor) <= size - offset;
}

}  // namespace

size_t Storage::total_bytes() {
    return bytes_in_storage;
}

void Storage::set_bytes(size_t bytes) {
    bytes_in_storage += bytes - std::exchange(bytes_, bytes);
}

void Storage::evict_users() {
    for (Context* user : std::exchange(users_, {})) {
        ggml_context* const context = user->get();
        for (auto* tensor = ggml_get_first_tensor(context); tensor; tensor = ggml_get_next_tensor(context, tensor)) {
            detach(*tensor);
        }
        user->used_.erase(this);
    }
}

Context::Context(size_t bytes, bool no_alloc) {
    bytes = round_up(std::max<size_t>(bytes, 1), GGML_MEM_ALIGN);
    // Zeroed, so that reading a new tensor gives the same result every time.
    pool_.reset(std::calloc(bytes, 1));
    require(pool_ != nullptr, "cannot allocate a context of {} bytes", Grouped{bytes});
    context_.reset(ggml_init({bytes, pool_.get(), no_alloc}));
    require(context_ != nullptr, "cannot make a context");
    contexts_by_pool[pool_.get()] = this;
    set_bytes(bytes);
}

Context::~Context() {
    contexts_by_pool.erase(pool_.get());
    drop_used();
}

Context& Context::of(const ggml_tensor& tensor) {
    return *std::prev(contexts_by_pool.upper_bound(&tensor))->second;
}

void Context::reset() {
    evict_users();
    drop_used();
    ggml_reset(get());
    ++generation_;
}

void Context::use(Storage& storage) {
    if (&storage == this) return;
    used_.emplace(&storage, share(storage));
    storage.users_.insert(this);
}

void Context::use(const ggml_tensor& tensor) {
    use(of(tensor));
    if (tensor.view_src != nullptr && !is_lost(tensor.view_src)) use(of(*tensor.view_src));
}

void Context::release() {
    reset();
    contexts_by_pool.erase(pool_.get());
    context_.reset();
    pool_.reset();
    set_bytes(0);
}

void Context::detach(ggml_tensor& tensor) const {
    const auto cut = [this](ggml_tensor*& source) {
        if (source != nullptr && !is_lost(source) && &of(*source) == this) source = &lost_tensor;
    };
    std::ranges::for_each(tensor.src, cut);
    cut(tensor.view_src);
}

void Context::drop_used() {
    // A queue, since a long chain of contexts that each keep the one before would overflow the stack.
    static std::vector<std::shared_ptr<Storage>> dropped;
    static bool draining = false;
    for (auto& [storage, owner] : std::exchange(used_, {})) {
        storage->users_.erase(this);
        dropped.push_back(std::move(owner));
    }
    if (std::exchange(draining, true)) return;
    while (!dropped.empty()) {
        const std::shared_ptr<Storage> last = std::move(dropped.back());
        dropped.pop_back();
    }
    draining = false;
}

bool is_lost(const ggml_tensor* tensor) {
    return tensor == &lost_tensor;
}

bool is_fused_away(const ggml_tensor& tensor) {
    return tensor.buffer != nullptr && tensor.view_src == nullptr && !ggml_is_empty(&tensor) &&
           offset_in_buffer(tensor) == ggml_backend_buffer_get_size(tensor.buffer);
}

void forget_memory(ggml_tensor& tensor) {
    tensor.buffer = nullptr;
    tensor.data = nullptr;
    tensor.extra = nullptr;
}

void refresh(ggml_tensor& tensor) {
    ggml_tensor& owner = tensor.view_src != nullptr ? *tensor.view_src : tensor;
    if (owner.buffer != nullptr && !lies_in_buffer(owner) && !is_fused_away(owner)) forget_memory(owner);
    if (&owner == &tensor) return;
    tensor.buffer = owner.buffer;
    tensor.data = owner.data != nullptr ? static_cast<std::byte*>(owner.data) + tensor.view_offs : nullptr;
}

}  // namespace tenon::r
