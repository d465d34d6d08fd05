#include "abi/plugins/memory.h"

#include <algorithm>
#include <vector>

#include "abi/plugins/twins.h"
#include "base/arithmetic.h"

namespace tenon::abi::plugins {
namespace {

/// RPC sends a tensor's lengths in 32 bits.
constexpr size_t window_bytes = size_t{1} << 30;

/// Gives each buffer addresses of its own, since a loaded Program knows its operands by those alone.
class AddressBook {
public:
    std::byte* add(PluginMemory& memory, const std::byte* wanted) {
        const std::lock_guard lock(mutex_);
        auto start = reinterpret_cast<uintptr_t>(wanted);
        const auto next = buffers_.lower_bound(start);
        // No process has memory this low.
        const bool is_made_up = start < (1 << 16);
        if (is_made_up || holder_of(start) != nullptr ||
            (next != buffers_.end() && next->first < start + memory.size()))
            start = std::exchange(unused_, unused_ + round_up(memory.size() + 1, 1 << 16)) + start % (1 << 12);
        buffers_.emplace(start, &memory);
        return reinterpret_cast<std::byte*>(start);
    }

    void remove(const std::byte* base) {
        const std::lock_guard lock(mutex_);
        buffers_.erase(reinterpret_cast<uintptr_t>(base));
    }

    PluginMemory* find(const std::byte* address) {
        const std::lock_guard lock(mutex_);
        return holder_of(reinterpret_cast<uintptr_t>(address));
    }

private:
    PluginMemory* holder_of(uintptr_t address) const {
        auto found = buffers_.upper_bound(address);
        if (found == buffers_.begin()) return nullptr;
        --found;
        return address - found->first < found->second->size() ? found->second : nullptr;
    }

    std::mutex mutex_;
    std::map<uintptr_t, PluginMemory*> buffers_;
    /// Above any real address.
    uintptr_t unused_ = uintptr_t{1} << 60;
};

AddressBook& address_book() {
    static auto* const book = new AddressBook;
    return *book;
}

void free_buffer(ggml_backend_buffer* buffer) {
    if (const auto free = BufferInterface(buffer->head).free) free(buffer);
    delete buffer;
}

LooseTensor tensor_of_bytes(size_t bytes) {
    return twin_of(ir::Layout::dense({Type::i8, {static_cast<int64_t>(bytes), 1, 1, 1}}));
}

/// Pinned memory, which a plug-in makes of one of Tenon's own buffers and a function that frees it.
std::unique_ptr<device::Memory> keep_host_buffer(ggml_backend_buffer* made) {
    struct Pinned final : device::Memory {
        explicit Pinned(ggml_backend_buffer* own) : buffer(own, free_buffer) {}
        std::byte* base() const override { return buffer->memory->base(); }
        size_t size() const override { return buffer->memory->size(); }
        void write(size_t at, const void* from, size_t bytes) override { buffer->memory->write(at, from, bytes); }
        void read(size_t at, void* to, size_t bytes) const override { buffer->memory->read(at, to, bytes); }
        void fill(size_t at, uint8_t value, size_t bytes) override { buffer->memory->fill(at, value, bytes); }

        std::unique_ptr<ggml_backend_buffer, void (*)(ggml_backend_buffer*)> buffer;
    };
    return std::make_unique<Pinned>(made);
}

}  // namespace

size_t PluginMemoryKind::max_size() const {
    return functions_.max_size != nullptr ? functions_.max_size(original) : SIZE_MAX;
}

std::unique_ptr<device::Memory> PluginMemoryKind::allocate(size_t bytes) const {
    if (bytes == 0) return device::borrow_host_memory(nullptr, 0);
    ggml_backend_buffer* const buffer = functions_.allocate(original, bytes);
    if (buffer == nullptr) throw OutOfMemory(format("cannot allocate {} bytes of {} memory", Grouped{bytes}, name()));
    if (const auto base = BufferInterface(buffer->head).base)
        buffer->memory = device::borrow_host_memory(base(buffer), buffer->head.size());
    return is_host_ ? keep_host_buffer(buffer) : std::make_unique<PluginMemory>(buffer);
}

size_t PluginMemoryKind::bytes_for(const ggml_tensor& tensor) const {
    return functions_.bytes_for != nullptr ? functions_.bytes_for(original, &tensor) : bytes_of(tensor);
}

int64_t PluginMemoryKind::bytes_for(const ir::Program& program, const ir::Op& op, ir::TensorId operand) const {
    const ir::Tensor& tensor = program.tensors[operand];
    if (operand == op.output && op.node != ir::none) return static_cast<int64_t>(bytes_for(LoneNode(program, op).node));
    const bool may_be_padded = info(tensor.type).quantized && tensor.is_dense();
    return may_be_padded ? static_cast<int64_t>(bytes_for(twin_of(tensor))) : tensor.extent();
}

bool PluginMemoryKind::works_in_place(const ir::Program& program, const ir::Op& op) const {
    return op.node != ir::none && ggml_op_can_inplace(static_cast<ggml_op>(program.nodes[op.node].op));
}

PluginMemory::PluginMemory(ggml_backend_buffer* buffer)
    : buffer_(buffer), functions_(buffer->head), size_(buffer->head.size()), own_base_(buffer->memory->base()) {
    base_ = address_book().add(*this, own_base_);
}

PluginMemory::~PluginMemory() {
    wait();
    address_book().remove(base_);
    if (functions_.free != nullptr) functions_.free(buffer_.get());
}

PluginMemory* PluginMemory::find(const std::byte* address) {
    return address_book().find(address);
}

void PluginMemory::set_usage(ggml_backend_buffer_usage usage) {
    buffer_->usage = usage;
    buffer_->head.set_usage(usage);
}

void PluginMemory::note_use(const std::shared_ptr<Queue>& queue) {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Queue> earlier = std::exchange(last_user_, queue).lock();
    lock.unlock();
    // Weights are only read, so contexts that share them need not take turns.
    if (earlier && earlier != queue && buffer_->usage != GGML_BACKEND_BUFFER_USAGE_WEIGHTS) earlier->wait();
}

void PluginMemory::wait() const {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Queue> queue = last_user_.lock();
    lock.unlock();
    if (queue) queue->wait();
}

void PluginMemory::point(ggml_tensor& twin, size_t offset) const {
    twin.buffer = buffer_.get();
    twin.data = own_base_ + offset;
}

void PluginMemory::prepare(ggml_tensor& twin) const {
    const bool prepared =
        functions_.prepare == nullptr || functions_.prepare(buffer_.get(), &twin) == GGML_STATUS_SUCCESS;
    if (!prepared) fail("{} cannot hold {}", buffer_->buft->name, label(twin));
}

void PluginMemory::add_tensor(size_t offset, const ggml_tensor& tensor) {
    const std::lock_guard lock(mutex_);
    auto first = tensors_.lower_bound(offset);
    if (first != tensors_.begin() && std::prev(first)->first + bytes_of(std::prev(first)->second) > offset) --first;
    tensors_.erase(first, tensors_.lower_bound(offset + std::max<size_t>(bytes_of(tensor), 1)));
    LooseTensor& twin = tensors_[offset] = twin_of(layout_of(tensor));
    set_name(twin, name_of(tensor));
    point(twin, offset);
    prepare(twin);
}

void PluginMemory::forget_tensors() {
    const std::lock_guard lock(mutex_);
    tensors_.clear();
    windows_.clear();
    if (functions_.reset != nullptr) functions_.reset(buffer_.get());
}

void PluginMemory::place(ggml_tensor& twin, size_t offset) const {
    point(twin, offset);
    const std::lock_guard lock(mutex_);
    if (const auto known = tensors_.find(offset); twin.view_src == nullptr && known != tensors_.end()) {
        extra_of(twin) = extra_of(known->second);
        set_name(twin, name_of(known->second));
    } else if (twin.view_src != nullptr || buffer_->usage == GGML_BACKEND_BUFFER_USAGE_COMPUTE) {
        // Elsewhere, this could clear padding that is another tensor's.
        prepare(twin);
    }
}

PluginMemory::Piece PluginMemory::piece_at(size_t offset, size_t bytes) const {
    const std::lock_guard lock(mutex_);
    if (auto found = tensors_.upper_bound(offset); found != tensors_.begin()) {
        const size_t within = offset - (--found)->first;
        if (within + bytes <= bytes_of(found->second)) return {&found->second, within, bytes};
    }
    const size_t start = offset / window_bytes * window_bytes;
    const auto [window, is_new] = windows_.try_emplace(start, tensor_of_bytes(std::min(window_bytes, size_ - start)));
    if (is_new) {
        point(window->second, start);
        prepare(window->second);
    }
    return {&window->second, offset - start, std::min(bytes, start + window_bytes - offset)};
}

template <class Action>
void PluginMemory::for_pieces(size_t offset, size_t bytes, Action action) const {
    for (size_t done = 0; done < bytes;) {
        const Piece piece = piece_at(offset + done, bytes - done);
        action(piece, done);
        done += piece.bytes;
    }
}

void PluginMemory::write(size_t offset, const void* source, size_t bytes) {
    wait();
    write_alongside(offset, source, bytes);
}

void PluginMemory::write_alongside(size_t offset, const void* source, size_t bytes) {
    for_pieces(offset, bytes, [&](const Piece& to, size_t done) {
        functions_.write(buffer_.get(), to.twin, static_cast<const std::byte*>(source) + done, to.offset, to.bytes);
    });
}

void PluginMemory::read(size_t offset, void* destination, size_t bytes) const {
    wait();
    for_pieces(offset, bytes, [&](const Piece& from, size_t done) {
        functions_.read(buffer_.get(), from.twin, static_cast<std::byte*>(destination) + done, from.offset, from.bytes);
    });
}

void PluginMemory::fill(size_t offset, uint8_t value, size_t bytes) {
    wait();
    if (bytes == size_) return functions_.clear(buffer_.get(), value);
    for_pieces(offset, bytes, [&](const Piece& to, size_t /*done*/) {
        if (functions_.fill != nullptr) return functions_.fill(buffer_.get(), to.twin, value, to.offset, to.bytes);
        functions_.write(buffer_.get(), to.twin, std::vector(to.bytes, value).data(), to.offset, to.bytes);
    });
}

bool PluginMemory::copy_on_device(size_t offset, const Memory& source, size_t source_offset, size_t bytes) {
    const auto* const other = dynamic_cast<const PluginMemory*>(&source);
    if (other == nullptr || functions_.copy == nullptr || bytes > window_bytes) return false;
    other->wait();
    wait();
    LooseTensor from = tensor_of_bytes(bytes);
    LooseTensor to = from;
    other->place(from, source_offset);
    place(to, offset);
    // A tensor with an `extra` may not lie there as plain bytes.
    return extra_of(from) == nullptr && extra_of(to) == nullptr && functions_.copy(buffer_.get(), &from, &to);
}

}  // namespace tenon::abi::plugins
