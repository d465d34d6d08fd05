#pragma once

#include <map>
#include <string>
#include <vector>

#include "device/device.h"
#include "device/ownership.h"

// Tensors that are shared out among devices, so that all of them work on each op.
namespace tenon::device {

/// Not final: Clang would then recognise it by its vtable, which differs between a module and the library.
class ShardedMemoryKind : public MemoryKind {
public:
    struct Share {
        const Device* device;
        double weight;
        bool operator==(const Share&) const = default;
    };

    /// For any tensors, each divided as the client chooses. Results stay divided from op to op.
    ShardedMemoryKind(std::string name, std::vector<const Device*> members);
    /// For the weights of products alone, divided by rows. `main` gathers the parts of each result. The weights must
    /// not be negative, nor all zero.
    ShardedMemoryKind(const Device& main, std::vector<Share> shares);

    const char* name() const override { return name_.c_str(); }
    size_t alignment() const override { return 64; }
    size_t max_size() const override { return SIZE_MAX; }
    bool is_host() const override { return false; }
    std::unique_ptr<Memory> allocate(size_t bytes) const override;

    const std::vector<const Device*>& members() const { return members_; }

    // These are for the second kind.

    /// Null for the first.
    const Device* main() const { return main_; }
    const std::vector<Share>& shares() const { return shares_; }
    Ownership divide_rows(const ir::Layout& matrix) const;
    static bool is_matrix(const ir::Layout& layout) { return layout.is_dense() && layout.rows() == layout.shape[1]; }

private:
    std::string name_;
    std::vector<const Device*> members_;
    const Device* main_ = nullptr;
    std::vector<Share> shares_;
};

/// Of a matrix, in these proportions.
Division divide_rows(int64_t rows, std::span<const ShardedMemoryKind::Share> shares);

/// Its addresses are only names. A part of it gets real memory when a tensor is put there.
class ShardedMemory final : public Memory {
public:
    struct Tensor {
        size_t offset;
        size_t bytes;
        Ownership ownership;
        /// For each member. Null if it has nothing.
        std::vector<std::unique_ptr<Memory>> parts;
    };

    ShardedMemory(const ShardedMemoryKind& kind, size_t bytes) : kind_(kind), size_(bytes) {}

    std::byte* base() const override;
    size_t size() const override { return size_; }
    void write(size_t offset, const void* source, size_t bytes) override;
    void read(size_t offset, void* destination, size_t bytes) const override;
    void fill(size_t offset, uint8_t value, size_t bytes) override;
    void expect_weights() override;

    /// Throws OutOfMemory, and then leaves all as it was.
    void add_tensor(size_t offset, size_t bytes, Ownership ownership);
    /// The tensor that has all of that range, or null.
    const Tensor* find(size_t offset, size_t bytes) const;

private:
    template <class Visit>
    void for_parts(size_t offset, size_t bytes, Visit visit) const;

    const ShardedMemoryKind& kind_;
    size_t size_;
    bool holds_weights_ = false;
    /// By offset.
    std::map<size_t, Tensor> tensors_;
};

inline const ShardedMemoryKind* as_sharded(const MemoryKind* kind) {
    return kind != nullptr && !kind->is_host() ? dynamic_cast<const ShardedMemoryKind*>(kind) : nullptr;
}

}  // namespace tenon::device
