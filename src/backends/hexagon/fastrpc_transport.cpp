// A Snapdragon's compute DSP, through Qualcomm's libcdsprpc.so. Names and numbers are those of remote.h and rpcmem.h.

#include <dlfcn.h>

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "backends/hexagon/transport.h"
#include "backends/hexagon/wire/fastrpc.h"
#include "backends/hexagon/wire/protocol.h"
#include "base/error.h"
#include "base/log.h"

namespace tenon::hexagon {
namespace {

constexpr int cdsp_domain = 3;
constexpr int system_heap = 25;
constexpr uint32_t cached = 1;
constexpr int map_by_descriptor = 2;
constexpr uint32_t get_dsp_info = 2;
constexpr uint32_t hvx_support_128b = 3;
constexpr uint32_t control_unsigned_module = 2;
constexpr uint32_t remote_process_kill = 6;
constexpr const char* skeleton_uri = "file:///libtenon_skel.so?tenon_skel_handle_invoke&_modver=1.0&_dom=cdsp";

struct Library {
    void* (*rpcmem_alloc2)(int heap, uint32_t flags, size_t size);
    /// Older libraries have only this, for less than 2 GiB.
    void* (*rpcmem_alloc)(int heap, uint32_t flags, int size);
    void (*rpcmem_free)(void* memory);
    int (*rpcmem_to_fd)(void* memory);
    int (*fastrpc_mmap)(int domain, int descriptor, void* address, int offset, size_t size, int flags);
    int (*fastrpc_munmap)(int domain, int descriptor, void* address, size_t size);
    int (*remote_handle_control)(uint32_t request, void* data, uint32_t size);
    int (*remote_session_control)(uint32_t request, void* data, uint32_t size);
    int (*remote_handle64_open)(const char* uri, uint64_t* handle);
    int (*remote_handle64_invoke)(uint64_t handle, uint32_t scalars, wire::Argument* arguments);
    int (*remote_handle64_close)(uint64_t handle);

    bool bind(void* library) {
        const auto find = [&]<class Function>(Function& function, const char* name) {
            function = reinterpret_cast<Function>(dlsym(library, name));
            return function != nullptr;
        };
        return (find(rpcmem_alloc2, "rpcmem_alloc2") || find(rpcmem_alloc, "rpcmem_alloc")) &&
               find(rpcmem_free, "rpcmem_free") && find(rpcmem_to_fd, "rpcmem_to_fd") &&
               find(fastrpc_mmap, "fastrpc_mmap") && find(fastrpc_munmap, "fastrpc_munmap") &&
               find(remote_handle_control, "remote_handle_control") &&
               find(remote_session_control, "remote_session_control") &&
               find(remote_handle64_open, "remote_handle64_open") &&
               find(remote_handle64_invoke, "remote_handle64_invoke") &&
               find(remote_handle64_close, "remote_handle64_close");
    }

    void* allocate(size_t size) const {
        if (rpcmem_alloc2 != nullptr) return rpcmem_alloc2(system_heap, cached, size);
        return size <= INT32_MAX ? rpcmem_alloc(system_heap, cached, static_cast<int>(size)) : nullptr;
    }

    bool has_hvx() const {
        struct {
            uint32_t domain = cdsp_domain;
            uint32_t attribute = hvx_support_128b;
            uint32_t units = 0;
        } query;
        return remote_handle_control(get_dsp_info, &query, sizeof query) == 0 && query.units > 0;
    }
};

void check(int error, const char* function, const char* advice = "") {
    require(error == 0, "{} failed with error {:#x}{}", function, static_cast<unsigned>(error), advice);
}

/// Calls `bark`, on a thread of its own, if a watch lasts longer than its limit.
class Watchdog {
public:
    explicit Watchdog(std::function<void()> bark) : bark_(std::move(bark)), thread_([this] { keep_watch(); }) {}

    ~Watchdog() {
        update([&] { ending_ = true; });
        thread_.join();
    }

    /// Throws if it barked.
    int watch(Seconds limit, const std::function<int()>& call) {
        update([&] { left_ = limit; });
        const int result = call();
        bool barked = false;
        update([&] { barked = !std::exchange(left_, std::nullopt); });
        require(!barked, "the DSP has not answered in {:.1f} s", limit.count());
        return result;
    }

private:
    void update(const std::function<void()>& change) {
        const std::lock_guard lock(mutex_);
        change();
        changed_.notify_one();
    }

    void keep_watch() {
        for (std::unique_lock lock(mutex_); !ending_;) {
            if (!left_) {
                changed_.wait(lock);
            } else if (changed_.wait_for(lock, tick) == std::cv_status::timeout && left_) {
                *left_ -= tick;
                if (*left_ > Seconds{}) continue;
                left_.reset();
                bark_();
            }
        }
    }

    std::function<void()> bark_;
    std::mutex mutex_;
    std::condition_variable changed_;
    std::optional<Seconds> left_;
    bool ending_ = false;
    std::thread thread_;
};

class RemoteProcess final : public Connection {
public:
    explicit RemoteProcess(const Library& library) : library_(library), watchdog_([this] { kill(); }) {
        struct {
            int domain = cdsp_domain;
            int enable = 1;
        } allow;
        check(library_.remote_session_control(control_unsigned_module, &allow, sizeof allow), "remote_session_control",
              ": this DSP takes no unsigned code");
        check(library_.remote_handle64_open(skeleton_uri, &handle_), "remote_handle64_open",
              ". Is the folder of libtenon_skel.so in ADSP_LIBRARY_PATH?");
    }

    // Closing the last handle ends the process. If it has died, this lets the next open start a new one.
    ~RemoteProcess() override { library_.remote_handle64_close(handle_); }

    void map(const SharedBytes& bytes) override {
        check(library_.fastrpc_mmap(cdsp_domain, bytes.descriptor, bytes.base, 0, bytes.size, map_by_descriptor),
              "fastrpc_mmap");
    }

    void unmap(const SharedBytes& bytes) override {
        check(library_.fastrpc_munmap(cdsp_domain, bytes.descriptor, bytes.base, bytes.size), "fastrpc_munmap");
    }

    void send(const SharedBytes& descriptor, size_t size, const SharedBytes& acknowledgement, Seconds limit) override {
        wire::Argument arguments[] = {{{descriptor.base, size}}, {{acknowledgement.base, sizeof(wire::Reply)}}};
        const auto invoke = [&] { return library_.remote_handle64_invoke(handle_, wire::message_method, arguments); };
        check(watchdog_.watch(limit, invoke), "remote_handle64_invoke", ": the DSP may have died");
    }

private:
    /// A call has no time limit of its own, but returns when the process behind it dies.
    void kill() const {
        int domain = cdsp_domain;
        library_.remote_session_control(remote_process_kill, &domain, sizeof domain);
    }

    Library library_;
    uint64_t handle_ = 0;
    Watchdog watchdog_;
};

class FastRpcTransport final : public Transport {
public:
    explicit FastRpcTransport(const Library& library) : library_(library) {}

    const char* description() const override { return "Hexagon DSP"; }
    double slowest_rate() const override { return 1e8; }

    SharedBytes allocate(size_t size) override {
        void* const memory = library_.allocate(size);
        if (memory == nullptr) return {};
        return {static_cast<std::byte*>(memory), size, library_.rpcmem_to_fd(memory)};
    }

    void release(const SharedBytes& bytes) override { library_.rpcmem_free(bytes.base); }

    std::unique_ptr<Connection> connect(Seconds /*limit*/) override {
        return std::make_unique<RemoteProcess>(library_);
    }

private:
    Library library_;
};

}  // namespace

std::unique_ptr<Transport> fastrpc_transport() {
    // Never closed, since it runs threads of its own.
    void* const loaded = dlopen("libcdsprpc.so", RTLD_NOW | RTLD_LOCAL);
    if (loaded == nullptr) return nullptr;
    Library functions{};
    const char* const obstacle = !functions.bind(loaded) ? "libcdsprpc.so is too old"
                                 : !functions.has_hvx()  ? "the DSP has no vector unit"
                                                         : nullptr;
    if (obstacle == nullptr) return std::make_unique<FastRpcTransport>(functions);
    log(LogLevel::warning, "Hexagon is not used: {}", obstacle);
    return nullptr;
}

}  // namespace tenon::hexagon
