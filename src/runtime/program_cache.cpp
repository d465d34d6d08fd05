#include "runtime/program_cache.h"

#include <algorithm>

namespace tenon::runtime {

void CachedProgram::bind(const Arenas& arenas) {
    std::vector<uint64_t> serials(arenas.count());
    for (int arena = 0; arena < std::ssize(serials); ++arena) serials[arena] = arenas.memory(arena)->serial;
    if (serials == bound_to) return;
    execution.unload();
    arenas.bind(compiled);
    bound_to = std::move(serials);
}

std::shared_ptr<CachedProgram> ProgramCache::get(BoundProgram source, const Target& target, const Sizes& spare,
                                                 const Naming& naming) {
    // Graphs of one model differ in their shapes long before they do in their ops.
    const auto known = std::ranges::find_if(entries_, [&](const Entry& entry) {
        return entry.source.program.tensors == source.program.tensors && entry.target == target &&
               entry.source == source;
    });
    if (known != entries_.end()) {
        entries_.splice(entries_.begin(), entries_, known);
    } else {
        // First, so that its memory serves the new one.
        if (entries_.size() == most_programs) entries_.pop_back();
        auto program = std::make_shared<CachedProgram>(CachedProgram{compile(source, target, spare, naming)});
        entries_.push_front({std::move(source), target, std::move(program)});
    }
    return entries_.front().program;
}

}  // namespace tenon::runtime
