#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>

#include "base/arithmetic.h"
#include "base/error.h"
#include "device/device.h"
#include "device/memory.h"

namespace tenon::device {
namespace {

class HostMemory : public Memory {
public:
    HostMemory(void* address, size_t bytes) : base_(static_cast<std::byte*>(address)), size_(bytes) {}

    std::byte* base() const override { return base_; }
    size_t size() const override { return size_; }

    void write(size_t offset, const void* source, size_t bytes) override {
        std::memmove(base_ + offset, source, bytes);
    }
    void read(size_t offset, void* destination, size_t bytes) const override {
        std::memmove(destination, base_ + offset, bytes);
    }
    void fill(size_t offset, uint8_t value, size_t bytes) override { std::memset(base_ + offset, value, bytes); }

private:
    std::byte* base_;
    size_t size_;
};

class MappedPages final : public HostMemory {
public:
    using HostMemory::HostMemory;
    ~MappedPages() override { munmap(base(), size()); }

    /// Zeros are made by giving pages back, so that a cleared KV cache takes memory only as it fills.
    void fill(size_t offset, uint8_t value, size_t bytes) override {
        constexpr size_t least_given_back = 1 << 20;
        static const int64_t page = sysconf(_SC_PAGESIZE);
        const auto address = reinterpret_cast<intptr_t>(base() + offset);
        const auto head = static_cast<size_t>(round_up(address, page) - address);
        const size_t whole = bytes > head ? (bytes - head) / page * page : 0;
        // It fails for pages that the client has locked.
        if (value != 0 || whole < least_given_back || madvise(base() + offset + head, whole, MADV_DONTNEED) != 0) {
            return HostMemory::fill(offset, value, bytes);
        }
        HostMemory::fill(offset, 0, head);
        HostMemory::fill(offset + head + whole, 0, bytes - head - whole);
    }

    void expect_dense_use() override { madvise(base(), size(), MADV_HUGEPAGE); }
};

class HostMemoryKind final : public MemoryKind {
public:
    const char* name() const override { return "CPU"; }
    // GGUF aligns tensors to 32 bytes, and clients check mapped weights against this.
    size_t alignment() const override { return 32; }
    size_t max_size() const override { return SIZE_MAX; }
    bool is_host() const override { return true; }

    std::unique_ptr<Memory> allocate(size_t bytes) const override {
        if (bytes == 0) return std::make_unique<HostMemory>(nullptr, 0);
        void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (address == MAP_FAILED) throw OutOfMemory(format("{}: cannot allocate {} bytes", name(), Grouped{bytes}));
        // A cache is written at the start of each layer's part, and would commit a large page for each.
        madvise(address, bytes, MADV_NOHUGEPAGE);
        try {
            return std::make_unique<MappedPages>(address, bytes);
        } catch (...) {
            munmap(address, bytes);
            throw;
        }
    }
};

}  // namespace

const MemoryKind& host_memory() {
    static const auto* const kind = new HostMemoryKind;
    return *kind;
}

std::unique_ptr<Memory> borrow_host_memory(void* address, size_t bytes) {
    return std::make_unique<HostMemory>(address, bytes);
}

MemoryUse HostDevice::memory_use() const {
    // The page cache gives way on demand, so as with ggml all of the host's memory counts as free.
    const auto total = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGE_SIZE));
    return {total, total};
}

}  // namespace tenon::device
