#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "abi/handles.h"
#include "abi/plugins/queue.h"
#include "abi/tensor.h"
#include "device/foreign_rules.h"

namespace tenon::abi::plugins {

/// A plug-in's buffer type.
class PluginMemoryKind final : public device::MemoryKind, private device::ForeignRules {
public:
    explicit PluginMemoryKind(ggml_backend_buffer_type_t type) : original(type), functions_(type) {}

    const char* name() const override { return functions_.name(original); }
    size_t alignment() const override { return functions_.alignment(original); }
    size_t max_size() const override;
    bool is_host() const override { return is_host_; }
    std::unique_ptr<device::Memory> allocate(size_t bytes) const override;
    const device::ForeignRules* foreign_rules() const override { return is_host_ ? nullptr : this; }

    /// With the padding that the plug-in's kernels may read.
    size_t bytes_for(const ggml_tensor& tensor) const;

    const ggml_backend_buffer_type_t original;

private:
    int64_t bytes_for(const ir::Program& program, const ir::Op& op, ir::TensorId operand) const override;
    bool works_in_place(const ir::Program& program, const ir::Op& op) const override;

    const BufferTypeInterface functions_;
    const bool is_host_ = functions_.is_host != nullptr && functions_.is_host(original);
};

/// A plug-in's buffer. The plug-in sees none of the client's tensors in it, but twins that point to its own struct.
class PluginMemory final : public device::Memory {
public:
    explicit PluginMemory(ggml_backend_buffer* buffer);
    ~PluginMemory() override;

    /// The plug-in's own address, unless another buffer has that too, as all of Vulkan's do.
    std::byte* base() const override { return base_; }
    size_t size() const override { return size_; }

    void write(size_t offset, const void* source, size_t bytes) override;
    void read(size_t offset, void* destination, size_t bytes) const override;
    void fill(size_t offset, uint8_t value, size_t bytes) override;
    bool copy_on_device(size_t offset, const Memory& source, size_t source_offset, size_t bytes) override;

    /// Without waiting for the queue.
    void write_alongside(size_t offset, const void* source, size_t bytes);

    /// The one that has this address, or null.
    static PluginMemory* find(const std::byte* address);

    void set_usage(ggml_backend_buffer_usage usage);
    /// Tells the plug-in of a tensor of the client's. It may then store that in a form of its own.
    void add_tensor(size_t offset, const ggml_tensor& tensor);
    void forget_tensors();

    /// Puts a twin at this offset, with whatever the plug-in keeps in its `extra`. A view's source must be in place.
    void place(ggml_tensor& twin, size_t offset) const;
    /// Makes reading and writing wait for that queue.
    void note_use(const std::shared_ptr<Queue>& queue);

private:
    /// A twin, and where in it some bytes are.
    struct Piece {
        ggml_tensor* twin;
        size_t offset;
        size_t bytes;
    };

    void wait() const;
    void point(ggml_tensor& twin, size_t offset) const;
    void prepare(ggml_tensor& twin) const;
    /// The first of those bytes, or all.
    Piece piece_at(size_t offset, size_t bytes) const;
    template <class Action>
    void for_pieces(size_t offset, size_t bytes, Action action) const;

    const std::unique_ptr<ggml_backend_buffer> buffer_;
    const BufferInterface functions_;
    const size_t size_;
    std::byte* const own_base_;
    std::byte* base_ = nullptr;

    mutable std::mutex mutex_;
    std::weak_ptr<Queue> last_user_;
    /// By offset: the client's tensors, and tensors of bytes for what lies outside those.
    mutable std::map<size_t, LooseTensor> tensors_;
    mutable std::map<size_t, LooseTensor> windows_;
};

/// Null for any other memory.
inline PluginMemory* as_plugin(device::Memory& memory) {
    return dynamic_cast<PluginMemory*>(&memory);
}

}  // namespace tenon::abi::plugins
