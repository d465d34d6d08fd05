#include "runtime/arenas.h"

#include <algorithm>

namespace tenon::runtime {

int16_t Arenas::add(const device::MemoryKind& kind) {
    const auto arena = std::ranges::find(kinds_, &kind) - kinds_.begin();
    if (arena == std::ssize(kinds_)) {
        memories_.push_back(kind.allocate(0));
        kinds_.push_back(&kind);
    }
    return static_cast<int16_t>(arena);
}

Sizes Arenas::sizes() const {
    Sizes sizes;
    for (const auto& memory : memories_) sizes.push_back(static_cast<int64_t>(memory->size()));
    return sizes;
}

bool Arenas::can_hold(const Sizes& wanted) const {
    return wanted.size() <= memories_.size() &&
           std::ranges::equal(wanted, std::span(memories_).first(wanted.size()),
                              [](size_t bytes, const auto& memory) { return bytes <= memory->size(); });
}

void Arenas::reserve(const Sizes& wanted) {
    std::vector<std::shared_ptr<device::Memory>> grown = memories_;
    for (size_t arena = 0; arena < wanted.size(); ++arena) {
        const auto bytes = static_cast<size_t>(wanted[arena]);
        if (arena == grown.size()) {
            grown.emplace_back();
        } else if (bytes <= grown[arena]->size()) {
            continue;
        }
        grown[arena] = kinds_[arena % kinds_.size()]->allocate(bytes);
        grown[arena]->expect_dense_use();
    }
    memories_ = std::move(grown);
}

void Arenas::bind(BoundProgram& bound) const {
    for (size_t id = 0; id < bound.addresses.size(); ++id) {
        const ir::Buffer& buffer = bound.program.buffers[id];
        if (buffer.planned()) bound.addresses[id] = memories_[buffer.arena]->base() + buffer.offset;
    }
}

}  // namespace tenon::runtime
