#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "device/device.h"

namespace tenon::runtime {

struct Stream {
    const device::Device* device;
    /// Shared, because clients may free a back end before a scheduler whose work it still has.
    std::shared_ptr<device::Backend> backend;
    /// Whether its runs may be asked to stop. A GPU or a DSP cannot be recalled, so it then gets its work in pieces.
    bool stoppable = false;

    bool operator==(const Stream&) const = default;
};

/// Placed ops, cut into runs on one device each and loaded there, with the transfers between them.
class LoadedProgram {
public:
    /// `streams` has one entry for each device that the Program was placed on.
    LoadedProgram(const ir::Program& program, std::span<const ir::Op> ops, device::Addresses addresses,
                  std::span<const Stream> streams);
    LoadedProgram(LoadedProgram&&) = default;
    /// Does what `release` does, but only logs a failure.
    ~LoadedProgram();

    /// `options` has one entry for each device too. Devices are waited for only where their bytes are needed, so
    /// some may still be at work on return.
    device::Outcome start(std::span<const device::RunOptions> options);
    /// Waits for them all. Throws if their work failed.
    void finish();
    /// Waits until the Program's memory may be given other work. A rank takes its work in order, and so can go on.
    void release();

private:
    struct Queue {
        std::shared_ptr<device::Backend> backend;
        /// Whether others can touch its memory without asking it, and so must not find it at work.
        bool shares_memory;
        bool is_remote;
        bool busy = false;
        /// The end of the piece before the one that was queued last, within a segment.
        std::optional<uint64_t> earlier_piece = std::nullopt;

        void drain();
        /// Waits until one piece at most is left: enough to keep the device at work, and little to wait for on a stop.
        void pace();
    };

    /// Which of a stack of matrices to upload.
    struct Experts {
        device::View choices;
        int64_t count = 0;
        /// What must follow each run of them.
        int64_t overread = 0;
    };

    /// A segment or a piece of one, or else a transfer. With neither, it waits for its device.
    struct Part {
        int device;
        std::unique_ptr<device::Executable> executable;
        ir::Transfer transfer = ir::Transfer::no;
        std::byte* to = nullptr;
        const std::byte* from = nullptr;
        size_t bytes = 0;
        bool continues_segment = false;
        Experts experts = {};
        /// For an upload: whether it may overtake what has been queued since the last wait.
        bool alongside = false;
        /// For a copy between devices: the one that has the bytes.
        int peer = ir::none;
        std::optional<device::Collective> collective = std::nullopt;
    };

    class Loader;

    device::Outcome queue_parts(std::span<const device::RunOptions> options);
    static void upload(const Part& part, device::Backend& backend, size_t offset, size_t bytes);
    static void upload_experts(const Part& part, device::Backend& backend);

    std::vector<Queue> queues_;
    std::vector<Part> parts_;
};

/// How many runs of consecutive ops on one device there are. A transfer counts as one.
int count_segments(std::span<const ir::Op> ops);

}  // namespace tenon::runtime
