#pragma once

#include <cstddef>

namespace tenon::device {

/// A driver's ways to keep host memory in place, so that its devices can copy to and from it directly.
struct Pinning {
    /// Null on failure.
    void* (*allocate)(size_t bytes);
    void (*free)(void* memory);
    /// For memory that the caller has already.
    bool (*pin)(void* memory, size_t bytes);
    void (*unpin)(void* memory);
};

}  // namespace tenon::device
