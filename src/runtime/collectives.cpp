#include "runtime/collectives.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace tenon::runtime {

void exchange(const device::Collective& collective) {
    if (collective.members.front().backend->exchange(collective)) return;
    std::vector<float> result(divide_up(collective.output_bytes, sizeof(float)));
    auto* const bytes = reinterpret_cast<std::byte*>(result.data());
    std::vector<float> summand;
    size_t filled = 0;
    for (const device::Member& member : collective.members) {
        if (member.input_bytes == 0) continue;
        if (collective.kind == ir::Transfer::all_gather || filled == 0) {
            member.backend->download(bytes + filled, member.input, member.input_bytes);
            filled += member.input_bytes;
            continue;
        }
        summand.resize(result.size());
        member.backend->download(reinterpret_cast<std::byte*>(summand.data()), member.input, member.input_bytes);
        std::ranges::transform(result, summand, result.begin(), std::plus());
    }
    for (const device::Member& member : collective.members)
        member.backend->upload(member.output, bytes, collective.output_bytes);
}

}  // namespace tenon::runtime
