#include "device/memory.h"

#include <atomic>

namespace tenon::device {

int64_t Selection::bytes() const {
    int64_t sum = 0;
    for (const Piece& piece : pieces) sum += piece.bytes;
    return sum * repeats;
}

void Memory::write_selected(size_t offset, const std::byte* source, const Selection& selection) {
    // Each write to a device has a cost of its own.
    constexpr int64_t large = 4 << 20;
    std::vector<std::byte> packed;
    const auto store = [&](const std::byte* data, size_t bytes) {
        if (bytes != 0) write(offset, data, bytes);
        offset += bytes;
    };
    selection.for_each([&](int64_t start, int64_t bytes) {
        if (std::ssize(packed) + bytes > large) {
            store(packed.data(), packed.size());
            packed.clear();
        }
        if (bytes > large || selection.is_contiguous()) return store(source + start, bytes);
        packed.insert(packed.end(), source + start, source + start + bytes);
    });
    store(packed.data(), packed.size());
}

uint64_t Memory::next_serial() {
    static std::atomic<uint64_t> count = 0;
    return ++count;
}

}  // namespace tenon::device
