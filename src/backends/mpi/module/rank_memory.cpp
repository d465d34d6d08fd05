#include "backends/mpi/module/rank_memory.h"

#include <algorithm>

namespace tenon::mpi {
namespace {

/// What is larger goes in several commands.
constexpr int64_t largest_piece = 4 << 20;

class RankMemory final : public device::Memory {
public:
    RankMemory(Target target, Address address, size_t size) : target_(target), address_(address), size_(size) {}
    ~RankMemory() override { tell(Command::free); }

    std::byte* base() const override { return reinterpret_cast<std::byte*>(address_); }
    size_t size() const override { return size_; }

    void write(size_t offset, const void* source, size_t bytes) override {
        write_selected(offset, static_cast<const std::byte*>(source), device::Selection::all(bytes));
    }

    void write_selected(size_t offset, const std::byte* source, const device::Selection& selection) override {
        // Smaller ones are sent in less time than it takes to ask.
        constexpr int64_t least_shared = 16 << 10;
        if (holds_weights_ && selection.bytes() >= least_shared)
            return write_share(address_ + offset, source, selection);
        target_.write(address_ + offset, source, selection);
    }

    void read(size_t offset, void* destination, size_t bytes) const override {
        for (size_t done = 0; done < bytes; done += largest_piece) {
            target_.read_later(static_cast<std::byte*>(destination) + done, address_ + offset + done,
                               std::min<size_t>(largest_piece, bytes - done));
            target_.wait();
        }
    }

    void fill(size_t offset, uint8_t value, size_t bytes) override {
        const auto lock = target_.dispatcher.lock();
        if (bytes != 0) target_.dispatcher.tell(target_.rank, Command::fill, address_ + offset, uint64_t{bytes}, value);
    }

    void expect_dense_use() override { tell(Command::expect_dense_use); }
    // Not dense, since files may stand in for most of it.
    void expect_weights() override { holds_weights_ = true; }

private:
    void tell(Command command) {
        const auto lock = target_.dispatcher.lock();
        if (size_ != 0) target_.dispatcher.tell(target_.rank, command, address_);
    }

    void write_share(Address address, const std::byte* source, const device::Selection& selection) const {
        const auto& [dispatcher, rank, device] = target_;
        const Share share = Share::of(source, selection);
        auto lock = dispatcher.lock();
        share.write_to(dispatcher.tell(rank, Command::find_share, address));
        const bool is_found = ByteReader(dispatcher.answer(rank)).get<bool>();
        lock.unlock();
        if (!is_found) target_.write(address, source, selection);
        share.release_source(source);
        lock.lock();
        if (!is_found && rank != 0)
            dispatcher.tell(rank, Command::keep_share, address, selection.bytes(), share.digest);
    }

    Target target_;
    Address address_;
    size_t size_;
    bool holds_weights_ = false;
};

}  // namespace

void Target::write(Address address, const std::byte* source, const device::Selection& selection) const {
    const auto lock = dispatcher.lock();
    int64_t left = selection.bytes();
    std::span<std::byte> room;
    selection.for_each([&](int64_t offset, int64_t bytes) {
        while (bytes > 0) {
            if (room.empty()) {
                dispatcher.submit_if_large(rank);
                const auto size = static_cast<size_t>(std::min(left, largest_piece));
                room = {dispatcher.tell(rank, Command::write, address).put_blank(size), size};
                address += size;
            }
            const int64_t part = std::min<int64_t>(bytes, std::ssize(room));
            std::copy_n(source + offset, part, room.data());
            room = room.subspan(part);
            offset += part;
            bytes -= part;
            left -= part;
        }
    });
}

void Target::read_later(std::byte* target, Address address, size_t size) const {
    if (size == 0) return;
    const auto lock = dispatcher.lock();
    dispatcher.tell(rank, Command::read, address, uint64_t{size});
    dispatcher.on_answer(rank, [=](std::span<const std::byte> bytes) {
        std::ranges::copy(bytes.first(std::min(size, bytes.size())), target);
    });
}

void Target::wait() const {
    const auto lock = dispatcher.lock();
    dispatcher.wait(rank);
}

std::unique_ptr<device::Memory> RankMemoryKind::allocate(size_t bytes) const {
    const auto& [dispatcher, rank, device] = target_;
    const auto lock = dispatcher.lock();
    const Address address = dispatcher.reserve_addresses(bytes);
    if (bytes != 0) {
        dispatcher.tell(rank, Command::allocate, device, address, uint64_t{bytes});
        const Bytes refusal = dispatcher.answer(rank);
        if (!refusal.empty()) {
            throw OutOfMemory(format("{} is out of memory: {}", dispatcher.link().name_of(rank),
                                     std::string_view(reinterpret_cast<const char*>(refusal.data()), refusal.size())));
        }
    }
    return std::make_unique<RankMemory>(target_, address, bytes);
}

}  // namespace tenon::mpi
