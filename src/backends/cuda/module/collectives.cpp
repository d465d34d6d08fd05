#include "backends/cuda/module/collectives.h"

#include <algorithm>
#include <map>

#include "backends/cuda/module/nccl_library.h"

namespace tenon::cuda {
namespace {

using Communicators = std::vector<NcclLibrary::Communicator>;

/// They last as long as the process. Empty if they cannot be made.
const Communicators& connect(const NcclLibrary& nccl, std::span<Queue* const> queues) {
    static auto* const known = new std::map<std::vector<int>, Communicators>;
    std::vector<int> ordinals(queues.size());
    std::ranges::transform(queues, ordinals.begin(), &Queue::ordinal);
    const auto [entry, is_new] = known->try_emplace(ordinals, ordinals.size());
    if (is_new && nccl.connect(entry->second.data(), static_cast<int>(ordinals.size()), ordinals.data()) != 0)
        entry->second.clear();
    return entry->second;
}

/// One member's calls. Returns the first result that is not 0.
int take_part(const NcclLibrary& nccl, const device::Collective& collective, const device::Member& member,
              NcclLibrary::Communicator communicator, cudaStream_t stream) {
    if (collective.kind == ir::Transfer::all_reduce) {
        return nccl.all_reduce(member.input_bytes != 0 ? member.input : member.output, member.output,
                               collective.output_bytes / sizeof(float), NcclLibrary::floats, NcclLibrary::sum,
                               communicator, stream);
    }
    // NCCL's own gather takes only equal parts.
    int result = 0;
    std::byte* place = member.output;
    for (int root = 0; root < std::ssize(collective.members) && result == 0; ++root) {
        const device::Member& giver = collective.members[root];
        if (giver.input_bytes == 0) continue;
        result = nccl.broadcast(&giver == &member ? giver.input : place, place, giver.input_bytes, NcclLibrary::bytes,
                                root, communicator, stream);
        place += giver.input_bytes;
    }
    return result;
}

}  // namespace

bool exchange(const device::Collective& collective, std::span<Queue* const> queues) {
    const NcclLibrary* const nccl = nccl_library();
    if (nccl == nullptr) return false;
    // Collectives that reached two GPUs in different orders would wait for each other.
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    const Communicators& communicators = connect(*nccl, queues);
    if (communicators.empty()) return false;

    std::vector<cudaStream_t> streams;
    for (size_t i = 0; i < queues.size(); ++i) {
        const device::Member& member = collective.members[i];
        if (collective.kind == ir::Transfer::all_reduce && member.input_bytes == 0)
            queues[i]->fill(member.output, 0, collective.output_bytes);
        queues[i]->exclusively([&](const Stream& stream) { streams.push_back(stream.handle); });
    }
    const auto require_success = [&](int result) { require(result == 0, "NCCL: {}", nccl->describe(result)); };
    require_success(nccl->begin_group());
    int result = 0;
    for (size_t i = 0; i < queues.size() && result == 0; ++i)
        result = take_part(*nccl, collective, collective.members[i], communicators[i], streams[i]);
    const int at_end = nccl->end_group();
    require_success(result != 0 ? result : at_end);
    return true;
}

}  // namespace tenon::cuda
