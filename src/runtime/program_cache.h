#pragma once

#include <list>
#include <memory>

#include "runtime/arenas.h"
#include "runtime/execution.h"

namespace tenon::runtime {

/// A compiled Program, with what its devices have made of it.
struct CachedProgram {
    CompiledProgram compiled;
    Execution execution = {};

    /// Gives the planned buffers their addresses, unless they have them from the last time.
    void bind(const Arenas& arenas);

    /// The serials of the arenas' memory at that time.
    std::vector<uint64_t> bound_to = {};
};

/// The Programs that were last compiled for one set of arenas. They are found by their contents, so it does not matter
/// how often a client builds its graph anew, or where.
class ProgramCache {
public:
    /// Compiles it if it is not here. The other arguments are those of `compile`.
    std::shared_ptr<CachedProgram> get(BoundProgram source, const Target& target, const Sizes& spare,
                                       const Naming& naming);

private:
    /// A server goes back and forth between a few sizes of batch.
    static constexpr size_t most_programs = 8;

    struct Entry {
        BoundProgram source;
        Target target;
        std::shared_ptr<CachedProgram> program;
    };

    /// The most recently used first.
    std::list<Entry> entries_;
};

}  // namespace tenon::runtime
