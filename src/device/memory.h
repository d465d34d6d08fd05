#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace tenon::device {

class ForeignRules;

/// Some of the bytes of a stretch of host memory, in order: the same pieces of each of `repeats` periods.
struct Selection {
    struct Piece {
        int64_t offset;
        int64_t bytes;
    };

    int64_t period;
    int64_t repeats;
    std::vector<Piece> pieces;

    static Selection all(size_t bytes) { return {static_cast<int64_t>(bytes), 1, {{0, static_cast<int64_t>(bytes)}}}; }
    int64_t bytes() const;
    bool is_contiguous() const { return pieces.size() == 1 && (repeats == 1 || pieces[0].bytes == period); }

    /// Calls `visit(offset, bytes)` for each piece.
    template <class Visit>
    void for_each(Visit visit) const {
        if (is_contiguous()) return visit(pieces[0].offset, bytes());
        for (int64_t repeat = 0; repeat < repeats; ++repeat) {
            for (const Piece& piece : pieces) visit(repeat * period + piece.offset, piece.bytes);
        }
    }
};

/// One allocation. `base()` is an address in the device's space, which only host memory shares with us.
class Memory {
public:
    virtual ~Memory() = default;

    virtual std::byte* base() const = 0;
    virtual size_t size() const = 0;

    virtual void write(size_t offset, const void* source, size_t bytes) = 0;
    /// Stores the selected bytes end to end.
    virtual void write_selected(size_t offset, const std::byte* source, const Selection& selection);
    virtual void read(size_t offset, void* destination, size_t bytes) const = 0;
    virtual void fill(size_t offset, uint8_t value, size_t bytes) = 0;
    /// Without going through the host. Returns false, with nothing done, unless `source` is on the same device.
    virtual bool copy_on_device(size_t /*offset*/, const Memory& /*source*/, size_t /*source_offset*/,
                                size_t /*bytes*/) {
        return false;
    }

    /// A hint that whole regions of it will be used, so that large pages waste nothing.
    virtual void expect_dense_use() {}
    /// A hint that what is written from now on comes from a model's file, and will seldom change.
    virtual void expect_weights() { expect_dense_use(); }

    /// Tells it from an earlier allocation at the same address.
    const uint64_t serial = next_serial();

private:
    static uint64_t next_serial();
};

/// A kind of memory that a device can allocate: ggml's buffer type.
class MemoryKind {
public:
    virtual ~MemoryKind() = default;

    virtual const char* name() const = 0;
    virtual size_t alignment() const = 0;
    virtual size_t max_size() const = 0;
    virtual bool is_host() const = 0;

    /// Null unless the device's back end is a plug-in.
    virtual const ForeignRules* foreign_rules() const { return nullptr; }

    /// Throws OutOfMemory, with the name and the bytes.
    virtual std::unique_ptr<Memory> allocate(size_t bytes) const = 0;
};

/// Ordinary memory. Pages of a large allocation stay uncommitted until they are written.
const MemoryKind& host_memory();

/// Host memory that the caller owns, such as a mapped file.
std::unique_ptr<Memory> borrow_host_memory(void* address, size_t bytes);

}  // namespace tenon::device
