#pragma once

#include <map>
#include <string>
#include <vector>

#include "device/device.h"

// Matrices whose rows are shared out among devices, so that all of them work on each product.
namespace tenon::device {

struct RowRange {
    const Device* device;
    int64_t first;
    int64_t count;
};

/// Not final: Clang would then recognise it by its vtable, which differs between a module and the library.
class SplitMemoryKind : public MemoryKind {
public:
    struct Share {
        const Device* device;
        double weight;
        bool operator==(const Share&) const = default;
    };

    /// `main` gathers the parts of each result. The weights must not be negative, nor all zero.
    SplitMemoryKind(const Device& main, std::vector<Share> shares);

    const char* name() const override { return name_.c_str(); }
    size_t alignment() const override { return 64; }
    size_t max_size() const override { return SIZE_MAX; }
    bool is_host() const override { return false; }
    std::unique_ptr<Memory> allocate(size_t bytes) const override;

    const Device& main() const { return main_; }
    const std::vector<Share>& shares() const { return shares_; }
    /// Leaves out the devices that get no rows.
    std::vector<RowRange> divide(int64_t rows) const;

    /// Whether a tensor is of a form that can be split.
    static bool can_hold(const ir::Layout& layout) { return layout.is_dense() && layout.rows() == layout.shape[1]; }

private:
    const Device& main_;
    std::vector<Share> shares_;
    std::string name_;
};

/// Its addresses are only names. A part of it gets real memory when a matrix is put there.
class SplitMemory final : public Memory {
public:
    SplitMemory(const SplitMemoryKind& kind, size_t bytes) : kind_(kind), size_(bytes) {}

    std::byte* base() const override;
    size_t size() const override { return size_; }
    void write(size_t offset, const void* source, size_t bytes) override;
    void read(size_t offset, void* destination, size_t bytes) const override;
    void fill(size_t offset, uint8_t value, size_t bytes) override;

    /// Throws OutOfMemory, and then leaves all as it was.
    void add_matrix(size_t offset, const ir::Layout& layout);
    /// Where on its device the slice that begins at `offset` is. Throws if none of that size does.
    std::byte* slice_at(size_t offset, size_t bytes) const;

private:
    template <class Visit>
    void for_slices(size_t offset, size_t bytes, Visit visit) const;

    struct Slice {
        size_t bytes;
        std::unique_ptr<Memory> memory;
    };

    const SplitMemoryKind& kind_;
    size_t size_;
    /// By offset.
    std::map<size_t, Slice> slices_;
};

inline const SplitMemoryKind* as_split(const MemoryKind* kind) {
    return kind != nullptr && !kind->is_host() ? dynamic_cast<const SplitMemoryKind*>(kind) : nullptr;
}

}  // namespace tenon::device
