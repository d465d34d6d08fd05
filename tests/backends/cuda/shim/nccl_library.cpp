// In place of the module's file of this name. SHIM_WITHOUT_NCCL makes the library seem absent.

#include "backends/cuda/module/nccl_library.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <vector>

#include "backends/cuda/module/queue.h"
#include "backends/cuda/shim/shim.h"

namespace tenon::cuda {

struct NcclCommunicator {
    int rank;
    int ranks;
    int device;
};

namespace {

constexpr int no_root = -1;

struct Call {
    const void* from;
    void* to;
    size_t bytes;
    int root;
    NcclLibrary::Communicator communicator;
    cudaStream_t stream;
};

/// The calls of the open group, by rank.
std::map<int, std::vector<Call>> group;

/// Each device first gives its input, and takes the result when all have.
void enqueue_together(const std::vector<Call>& calls) {
    const auto inputs = std::make_shared<std::vector<std::vector<float>>>(calls.size());
    std::vector<Event> given;
    for (const Call& call : calls) {
        shim::expect(call.bytes == calls[0].bytes && call.root == calls[0].root, "the ranks of a collective disagree");
        cudaSetDevice(call.communicator->device);
        shim::enqueue(call.stream, [=] {
            std::vector<float>& input = (*inputs)[call.communicator->rank];
            input.resize(call.bytes / sizeof(float) + 1);
            std::memcpy(input.data(), call.from, call.bytes);
        });
        cudaEventRecord(given.emplace_back(make_event()).get(), call.stream);
    }
    for (const Call& call : calls) {
        cudaSetDevice(call.communicator->device);
        for (const Event& event : given) cudaStreamWaitEvent(call.stream, event.get(), 0);
        shim::enqueue(call.stream, [=] {
            std::vector<float> result = (*inputs)[std::max(call.root, 0)];
            for (size_t rank = 1; call.root == no_root && rank < inputs->size(); ++rank)
                std::ranges::transform(result, (*inputs)[rank], result.begin(), std::plus());
            std::memcpy(call.to, result.data(), call.bytes);
        });
    }
}

int end_group() {
    for (size_t index = 0; index < group[0].size(); ++index) {
        std::vector<Call> calls(group[0][0].communicator->ranks);
        for (int rank = 0; rank < std::ssize(calls); ++rank) {
            shim::expect(group[rank].size() == group[0].size(), "a rank is left out of a collective");
            calls[rank] = group[rank][index];
        }
        if (std::getenv("SHIM_SHOW_GRAPHS") != nullptr) std::fputs("a collective\n", stderr);
        enqueue_together(calls);
    }
    group.clear();
    return 0;
}

constexpr NcclLibrary library{[](int /*result*/) { return "no error"; },
                              [](NcclLibrary::Communicator* made, int count, const int* devices) {
                                  for (int rank = 0; rank < count; ++rank)
                                      made[rank] = new NcclCommunicator{rank, count, devices[rank]};
                                  return 0;
                              },
                              [] { return 0; },
                              end_group,
                              [](const void* from, void* to, size_t count, NcclLibrary::ElementType /*type*/,
                                 int /*operation*/, NcclLibrary::Communicator own, cudaStream_t stream) {
                                  group[own->rank].push_back({from, to, count * sizeof(float), no_root, own, stream});
                                  return 0;
                              },
                              [](const void* from, void* to, size_t count, NcclLibrary::ElementType /*type*/, int root,
                                 NcclLibrary::Communicator own, cudaStream_t stream) {
                                  group[own->rank].push_back({from, to, count, root, own, stream});
                                  return 0;
                              }};

}  // namespace

const NcclLibrary* nccl_library() {
    return std::getenv("SHIM_WITHOUT_NCCL") == nullptr ? &library : nullptr;
}

}  // namespace tenon::cuda
