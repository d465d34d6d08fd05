#pragma once

#include <span>
#include <vector>

#include "base/bytes.h"
#include "ir/program.h"

// Programs as bytes, for another process of the same build.
namespace tenon::ir {

/// Leaves out the client's nodes.
Bytes serialize(const Program& program);

/// Throws for another version of the format, and for whatever `verify` refuses.
Program deserialize(std::span<const std::byte> bytes);

/// Some steps of a Program, as a Program with only the tensors that they use. Tensors that overlap share a buffer, and
/// all others have one each. A buffer ends with its tensors, and begins just early enough to keep their alignment.
struct Excerpt {
    /// Where in the whole Program a buffer of the excerpt begins.
    struct Source {
        BufferId buffer;
        int64_t offset;
    };

    Program program;
    std::vector<Source> sources;
};

Excerpt excerpt_of(const Program& program, std::span<const Op> ops);

}  // namespace tenon::ir
