#include "backends/vulkan/heap.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace tenon::vulkan {
namespace {

constexpr size_t staging_bytes = 8 << 20;

}  // namespace

class Heap::Allocation : public device::Memory {
public:
    Allocation(Heap& heap, size_t bytes, Residence residence)
        : heap_(heap), buffer_(heap.queue_.adapter, heap.queue_.device, bytes, residence), residence_(residence) {
        require(reinterpret_cast<uintptr_t>(base()) % alignment == 0, "{}: the driver's memory is not aligned to {}",
                heap.queue_.adapter.name, alignment);
        const std::lock_guard lock(heap_.index_mutex_);
        heap_.index_[{residence_, base()}] = &buffer_;
        if (residence_ == Residence::device) heap_.device_bytes_ += bytes;
    }

    ~Allocation() override {
        heap_.queue_.wait_quietly(heap_.queue_.last_event());
        const std::lock_guard lock(heap_.index_mutex_);
        heap_.index_.erase({residence_, base()});
        if (residence_ == Residence::device) heap_.device_bytes_ -= size();
    }

    std::byte* base() const final {
        return residence_ == Residence::host ? buffer_.mapped() : reinterpret_cast<std::byte*>(buffer_.address());
    }
    size_t size() const final { return buffer_.size(); }

protected:
    Heap& heap_;
    Buffer buffer_;
    Residence residence_;
};

class Heap::DeviceMemory final : public Allocation {
public:
    DeviceMemory(Heap& heap, size_t bytes) : Allocation(heap, bytes, Residence::device) {}

    void write(size_t offset, const void* source, size_t bytes) override {
        const auto* const from = static_cast<const std::byte*>(source);
        const Place pinned = heap_.find(Residence::host, from, bytes);
        if (pinned.buffer != nullptr && bytes > 0) {
            heap_.copy({&buffer_, offset}, pinned, bytes);
        } else {
            heap_.upload(buffer_, offset, from, bytes);
        }
        heap_.queue_.wait(heap_.queue_.last_event());
    }

    void read(size_t offset, void* destination, size_t bytes) const override {
        heap_.download(static_cast<std::byte*>(destination), base() + offset, bytes);
    }

    void fill(size_t offset, uint8_t value, size_t bytes) override { heap_.fill({&buffer_, offset}, value, bytes); }

    bool copy_on_device(size_t offset, const Memory& source, size_t source_offset, size_t bytes) override {
        const auto* const own = dynamic_cast<const DeviceMemory*>(&source);
        if (own == nullptr || &own->heap_ != &heap_) return false;
        heap_.copy({&buffer_, offset}, {&own->buffer_, source_offset}, bytes);
        return true;
    }
};

class Heap::PinnedMemory final : public Allocation {
public:
    PinnedMemory(Heap& heap, size_t bytes) : Allocation(heap, bytes, Residence::host) {}

    void write(size_t offset, const void* from, size_t bytes) override { std::memcpy(base() + offset, from, bytes); }
    void read(size_t offset, void* to, size_t bytes) const override { std::memcpy(to, base() + offset, bytes); }
    void fill(size_t offset, uint8_t value, size_t bytes) override { std::memset(base() + offset, value, bytes); }
};

std::unique_ptr<device::Memory> Heap::allocate(size_t bytes, Residence residence) {
    if (residence == Residence::host) return std::make_unique<PinnedMemory>(*this, bytes);
    return std::make_unique<DeviceMemory>(*this, bytes);
}

Heap::Place Heap::find(Residence residence, const std::byte* address, size_t bytes) {
    const std::lock_guard lock(index_mutex_);
    const auto after = index_.upper_bound({residence, address});
    if (after == index_.begin()) return {};
    const auto& [key, buffer] = *std::prev(after);
    const size_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(key.second);
    const bool inside = key.first == residence && offset <= buffer->size() && bytes <= buffer->size() - offset;
    return inside ? Place{buffer, offset} : Place{};
}

Heap::Place Heap::device_place(const std::byte* address, size_t bytes) {
    const Place place = find(Residence::device, address, bytes);
    require(place.buffer != nullptr, "{}: {} bytes at {} are not in its memory", queue_.adapter.name, bytes,
            static_cast<const void*>(address));
    return place;
}

uint64_t Heap::copy(Place to, Place from, size_t bytes) {
    return queue_.submit_once([&](VkCommandBuffer commands) {
        const VkBufferCopy region{from.offset, to.offset, bytes};
        vk.CmdCopyBuffer(commands, from.buffer->handle(), to.buffer->handle(), 1, &region);
    });
}

// Small copies share a buffer, so that a run's inputs do not wait for each other.
Heap::Place Heap::take_staging(size_t bytes) {
    Staging& current = staging_[0];
    if (current.used + bytes > staging_bytes) {
        std::swap(current, staging_[1]);
        queue_.wait(current.last_use);
        current.used = 0;
    }
    if (!current.buffer) {
        current.buffer = std::make_unique<Buffer>(queue_.adapter, queue_.device, staging_bytes, Residence::host);
    }
    return {current.buffer.get(), std::exchange(current.used, round_up(current.used + bytes, alignment))};
}

void Heap::upload(std::byte* to, const std::byte* from, size_t bytes) {
    if (bytes == 0) return;
    const Place place = device_place(to, bytes);
    upload(*place.buffer, place.offset, from, bytes);
}

void Heap::upload(const Buffer& to, size_t offset, const std::byte* from, size_t bytes) {
    const std::lock_guard lock(staging_mutex_);
    for (size_t done = 0; done < bytes; done += staging_bytes) {
        const size_t piece = std::min(staging_bytes, bytes - done);
        const Place staged = take_staging(piece);
        std::memcpy(staged.buffer->mapped() + staged.offset, from + done, piece);
        staging_[0].last_use = copy({&to, offset + done}, staged, piece);
    }
}

void Heap::download(std::byte* to, const std::byte* from, size_t bytes) {
    if (bytes == 0) return;
    const Place source = device_place(from, bytes);
    const Place pinned = find(Residence::host, to, bytes);
    if (pinned.buffer != nullptr) return queue_.wait(copy(pinned, source, bytes));

    const std::lock_guard lock(staging_mutex_);
    const auto piece_at = [&](size_t start) { return std::min(staging_bytes, bytes - start); };
    const auto fetch = [&](size_t start) {
        const Place staged = take_staging(piece_at(start));
        staging_[0].last_use = copy(staged, {source.buffer, source.offset + start}, piece_at(start));
        return std::pair(staged.buffer->mapped() + staged.offset, staging_[0].last_use);
    };
    auto next = fetch(0);
    for (size_t done = 0; done < bytes; done += staging_bytes) {
        const auto [staged, event] = next;
        if (done + staging_bytes < bytes) next = fetch(done + staging_bytes);
        queue_.wait(event);
        std::memcpy(to + done, staged, piece_at(done));
    }
}

// Vulkan fills whole words only, so the bytes at either end are copied.
void Heap::fill(Place to, uint8_t value, size_t bytes) {
    const uint32_t word = value * 0x01010101U;
    const size_t head = std::min(bytes, round_up(to.offset, 4) - to.offset);
    const size_t body = (bytes - head) / 4 * 4;
    upload(*to.buffer, to.offset, reinterpret_cast<const std::byte*>(&word), head);
    upload(*to.buffer, to.offset + head + body, reinterpret_cast<const std::byte*>(&word), bytes - head - body);
    if (body > 0) {
        queue_.submit_once([&](VkCommandBuffer commands) {
            vk.CmdFillBuffer(commands, to.buffer->handle(), to.offset + head, body, word);
        });
    }
    queue_.wait(queue_.last_event());
}

}  // namespace tenon::vulkan
