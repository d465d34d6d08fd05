#pragma once

#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "device/kernel_family.h"
#include "device/memory.h"
#include "device/view.h"
#include "ir/program.h"

namespace tenon {
class ThreadPool;
}

namespace tenon::device {

/// What one run needs from its caller.
struct RunOptions {
    int threads = 1;
    /// The caller's own pool, or null for the back end's.
    ThreadPool* pool = nullptr;
    /// Polled between steps, on the calling thread; true stops the run. May be empty.
    std::function<bool()> should_stop;
    /// Runs part `part` of `parts` of the client's function that an ir::HostCall names.
    std::function<void(int function, int part, int parts)> host_call;
};

enum class Outcome { finished, stopped };

/// Steps of a Program, bound to memory and ready to run any number of times, one run at a time.
class Executable {
public:
    virtual ~Executable() = default;
    virtual Outcome run(const RunOptions& options) = 0;
};

class Backend;

/// One device's part in a collective. The addresses are its own.
struct Member {
    Backend* backend;
    const std::byte* input;
    /// 0 if it has nothing to give.
    size_t input_bytes;
    std::byte* output;
};

struct Collective {
    ir::Transfer kind;
    size_t output_bytes;
    std::vector<Member> members;
};

/// One stream of work on a device.
class Backend {
public:
    virtual ~Backend() = default;

    /// `ops` are whole steps of `program`. The result keeps none of the arguments, and may outlive the back end.
    virtual std::unique_ptr<Executable> load(const ir::Program& program, std::span<const ir::Op> ops,
                                             Addresses addresses) = 0;

    /// Sets aside what its threads need for themselves to run this step, so that no run has to allocate it.
    /// The addresses of tensors that are only being measured are null.
    virtual void reserve(const ir::Program& /*program*/, ir::Step /*step*/, Addresses /*addresses*/, int /*threads*/) {}

    // A device may only queue the work of `Executable::run`. These are ordered with it.

    /// Queued, but `from` may be reused on return.
    virtual void upload(std::byte* to, const std::byte* from, size_t bytes) { std::memcpy(to, from, bytes); }
    /// Likewise, but it need not wait for queued work, which must not touch the target. See `copies_while_computing`.
    virtual void upload_alongside(std::byte* to, const std::byte* from, size_t bytes) { upload(to, from, bytes); }
    /// The bytes are there on return.
    virtual void download(std::byte* to, const std::byte* from, size_t bytes) { std::memcpy(to, from, bytes); }
    /// The bytes are there once a later event has been waited for.
    virtual void download_later(std::byte* to, const std::byte* from, size_t bytes) { download(to, from, bytes); }
    /// From a device for which `Device::reaches_peer` holds. It is this queue that waits for the other, not the caller.
    virtual void copy_from_peer(std::byte* /*to*/, Backend& /*peer*/, const std::byte* /*from*/, size_t /*bytes*/) {
        fail("this device cannot copy from another");
    }
    /// Queues every member's part, this back end's being the first. Returns false, with nothing done, if those devices
    /// cannot talk to each other.
    virtual bool exchange(const Collective& /*collective*/) { return false; }
    /// Starts what it has only been collecting.
    virtual void submit() {}
    /// An event: the point that the queue has reached.
    virtual uint64_t record() { return 0; }
    /// Blocks until the work before the event is done. Throws if that work failed.
    virtual void wait(uint64_t /*event*/) {}
};

enum class DeviceKind { cpu, gpu, integrated_gpu, accelerator, meta };

struct MemoryUse {
    size_t free;
    size_t total;
};

/// The most that a device does in a second.
struct Limits {
    double read_bytes;
    double int8_multiply_adds;
    double f32_multiply_adds;
};

struct Feature {
    std::string name;
    std::string value;
};

/// What rank 0 has had a rank do so far.
struct RankTraffic {
    /// Of commands. Each has one reply.
    uint64_t messages;
    uint64_t bytes;
    /// Tensors that came straight from another rank.
    uint64_t handovers;
    uint64_t collectives;
};

struct LinkSpeed {
    /// Seconds, one way.
    double latency;
    double bytes_per_second;
};

/// The way to the rank of a job that a device belongs to.
class Remote {
public:
    virtual ~Remote() = default;
    virtual RankTraffic traffic() const = 0;
    /// Nothing for rank 0.
    virtual std::optional<LinkSpeed> measure_link() const = 0;
};

/// A processor, and what it can do. Devices live as long as the process.
class Device {
public:
    virtual ~Device() = default;

    virtual const char* name() const = 0;
    virtual const char* description() const = 0;
    virtual DeviceKind kind() const = 0;
    virtual MemoryUse memory_use() const = 0;
    virtual std::vector<Feature> features() const { return {}; }
    virtual Limits measure(int /*threads*/) const { fail("{} has no speed to measure", name()); }

    virtual const MemoryKind& memory() const = 0;
    virtual bool can_access(const MemoryKind& kind) const = 0;
    /// Null unless it belongs to a rank. Each wait for it then costs a message, and none is needed to keep its work in
    /// order.
    virtual const Remote* remote() const { return nullptr; }
    bool is_remote() const { return remote() != nullptr; }
    /// Whether it can be sent another device's bytes without their passing through the caller.
    virtual bool reaches_peer(const Device& /*other*/) const { return false; }
    /// Host memory that the device copies to and from quickly, if it has such a kind.
    virtual const MemoryKind* pinned_memory() const { return nullptr; }

    virtual bool supports(const ir::Operation& operation, const ir::Inputs& inputs, const ir::Layout& output) const = 0;
    virtual bool supports_op(const ir::Program& program, const ir::Op& op) const {
        return supports(op.operation, program.inputs_of(op), program.tensors[op.output]);
    }
    /// Whether the op has work enough to repay copying its weights here from host memory.
    virtual bool wants_op(const ir::Program& program, const ir::Op& op) const {
        return repays_copying(op.operation, program.tensors[op.output]);
    }
    bool repays_copying(const ir::Operation& operation, const ir::Layout& output) const;
    /// Whether `Backend::upload_alongside` gains anything over `upload`.
    virtual bool copies_while_computing() const { return false; }
    /// Whether one kernel computes this fused step without storing its intermediates.
    virtual bool supports_fused(const ir::Program& /*program*/, ir::Step /*step*/) const { return false; }
    /// Working memory that the step needs in the plan. It never depends on the thread count.
    virtual int64_t scratch_bytes(const ir::Program& /*program*/, ir::Step /*step*/) const { return 0; }

    /// Those in use. Working memory does not depend on them.
    virtual std::vector<KernelFamily> kernel_families() const { return {}; }
    /// For whatever is loaded from now on.
    virtual void give_up(KernelFamily /*family*/) const {}

    virtual std::unique_ptr<Backend> open() const = 0;
};

/// The part common to devices that compute in host memory.
class HostDevice : public Device {
public:
    DeviceKind kind() const override { return DeviceKind::cpu; }
    MemoryUse memory_use() const override;
    const MemoryKind& memory() const override { return host_memory(); }
    bool can_access(const MemoryKind& kind) const override { return kind.is_host(); }
};

}  // namespace tenon::device
