#pragma once

#include <memory>
#include <vector>

#include "runtime/compile.h"

namespace tenon::runtime {

/// The allocations that hold Programs' planned buffers, numbered as in Target. They only ever grow.
class Arenas {
public:
    /// Returns the first arena of this kind, which starts empty if there was none. Call it before `reserve`.
    int16_t add(const device::MemoryKind& kind);

    const std::vector<const device::MemoryKind*>& kinds() const { return kinds_; }
    int count() const { return static_cast<int>(memories_.size()); }
    /// Growing replaces it.
    const std::shared_ptr<device::Memory>& memory(int arena) const { return memories_[arena]; }
    Sizes sizes() const;
    bool can_hold(const Sizes& wanted) const;

    /// Growing loses the contents. Throws OutOfMemory, leaving all as they were.
    void reserve(const Sizes& wanted);

    /// Fills in the addresses of the planned buffers, for which the arenas must be large enough.
    void bind(BoundProgram& bound) const;

private:
    std::vector<const device::MemoryKind*> kinds_;
    std::vector<std::shared_ptr<device::Memory>> memories_;
};

}  // namespace tenon::runtime
