// A libcdsprpc.so with the signatures, numbers and order of calls that Qualcomm's public remote.h and rpcmem.h give.
// It aborts on any other use. The DSP behind it is the emulator.
//
// Each call's name goes to stderr. STAND_IN_FAULT picks a way to fail: no_hvx, no_library, or, once and in the message
// that STAND_IN_MESSAGE counts to, die or hang.

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <set>
#include <string_view>

#include "backends/hexagon/transport.h"

using namespace tenon::hexagon;

namespace {

constexpr int cdsp_domain_id = 3;
constexpr uint64_t the_handle = 0x1234'5678'9abc;
constexpr int connection_reset = 0x68;
constexpr Seconds patience(600);

union RemoteArg {
    struct {
        void* pv;
        size_t length;
    } buf;
    uint32_t h;
    uint64_t h64;
    struct {
        int32_t fd;
        uint32_t offset;
    } dma;
};

struct State {
    std::unique_ptr<Transport> transport = emulator_transport(EMULATOR);
    std::unique_ptr<Connection> process;
    std::map<const void*, SharedBytes> allocations;
    std::set<int> mapped;
    bool unsigned_allowed = false;
    int messages = 0;
    std::atomic<bool> killed = false;
};

State& enter(const char* function) {
    std::fprintf(stderr, "stand-in: %s\n", function);
    static auto* const state = new State;
    return *state;
}

void expect(bool condition, const char* what) {
    if (condition) return;
    std::fprintf(stderr, "stand-in: expected %s\n", what);
    std::abort();
}

std::string_view variable(const char* name) {
    const char* const value = std::getenv(name);
    return value != nullptr ? value : "";
}

const SharedBytes& allocation_at(const State& state, const void* address) {
    expect(state.allocations.contains(address), "memory from rpcmem_alloc2");
    return state.allocations.at(address);
}

const SharedBytes& whole_buffer(const State& state, int domain, int fd, const void* address, size_t length) {
    const SharedBytes& bytes = allocation_at(state, address);
    expect(state.process && domain == cdsp_domain_id && fd == bytes.descriptor && length == bytes.size,
           "an open session, and a whole buffer with its descriptor");
    return bytes;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

#ifdef OLD_LIBRARY
void* rpcmem_alloc(int heapid, uint32_t flags, int size) {
#else
void* rpcmem_alloc2(int heapid, uint32_t flags, size_t size) {
#endif
    State& state = enter(__func__);
    expect(heapid == 25 && flags == 1, "RPCMEM_HEAP_ID_SYSTEM and RPCMEM_DEFAULT_FLAGS");
    const SharedBytes bytes = state.transport->allocate(size);
    return (state.allocations[bytes.base] = bytes).base;
}

int rpcmem_to_fd(void* po) {
    return allocation_at(enter(__func__), po).descriptor;
}

void rpcmem_free(void* po) {
    State& state = enter(__func__);
    expect(!state.mapped.contains(allocation_at(state, po).descriptor), "fastrpc_munmap first");
    state.transport->release(state.allocations.extract(po).mapped());
}

int fastrpc_mmap(int domain, int fd, void* addr, int offset, size_t length, int flags) {
    State& state = enter(__func__);
    expect(offset == 0 && flags == 2, "FASTRPC_MAP_FD, which HAP_mmap_get needs");
    expect(state.mapped.insert(fd).second, "a buffer that is not mapped yet");
    const SharedBytes& bytes = whole_buffer(state, domain, fd, addr, length);
    state.process->map(bytes);
    return 0;
}

int fastrpc_munmap(int domain, int fd, void* addr, size_t length) {
    State& state = enter(__func__);
    expect(state.mapped.erase(fd) == 1, "a mapped buffer");
    const SharedBytes& bytes = whole_buffer(state, domain, fd, addr, length);
    state.process->unmap(bytes);
    return 0;
}

int remote_handle_control(uint32_t req, void* data, uint32_t datalen) {
    enter(__func__);
    auto* const capability = static_cast<uint32_t*>(data);
    expect(req == 2 && datalen == 12 && capability[0] == cdsp_domain_id && capability[1] == 3,
           "DSPRPC_GET_DSP_INFO about HVX_SUPPORT_128B");
    capability[2] = variable("STAND_IN_FAULT") == "no_hvx" ? 0 : 4;
    return 0;
}

int remote_session_control(uint32_t req, void* data, uint32_t datalen) {
    State& state = enter(__func__);
    const auto* const words = static_cast<const int*>(data);
    expect(words[0] == cdsp_domain_id, "CDSP_DOMAIN_ID");
    if (req == 2) {
        expect(datalen == 8 && !state.process, "DSPRPC_CONTROL_UNSIGNED_MODULE before the session opens");
        state.unsigned_allowed = words[1] == 1;
    } else {
        expect(req == 6 && datalen == 4, "FASTRPC_REMOTE_PROCESS_KILL");
        state.killed = true;
        state.killed.notify_all();
    }
    return 0;
}

int remote_handle64_open(const char* name, uint64_t* ph) {
    State& state = enter(__func__);
    expect(state.unsigned_allowed && !state.process, "leave for unsigned code, and one session at a time");
    std::fprintf(stderr, "stand-in: opening %s\n", name);
    if (variable("STAND_IN_FAULT") == "no_library") return static_cast<int>(0x80000406);
    state.process = state.transport->connect(patience);
    *ph = the_handle;
    return 0;
}

int remote_handle64_close(uint64_t h) {
    State& state = enter(__func__);
    expect(h == the_handle && state.process, "an open handle");
    state.process.reset();
    state.mapped.clear();
    state.unsigned_allowed = state.killed = false;
    return 0;
}

int remote_handle64_invoke(uint64_t h, uint32_t scalars, RemoteArg* pra) {
    State& state = enter(__func__);
    expect(h == the_handle && state.process, "an open handle");
    expect(scalars == 0x02010100, "method 2, with a buffer in and a buffer out");
    if (std::to_string(++state.messages) == variable("STAND_IN_MESSAGE")) {
        if (variable("STAND_IN_FAULT") == "hang") state.killed.wait(false);
        return connection_reset;
    }
    SharedBytes reply = allocation_at(state, pra[1].buf.pv);
    reply.size = pra[1].buf.length;
    state.process->send(allocation_at(state, pra[0].buf.pv), pra[0].buf.length, reply, patience);
    return 0;
}
}
#pragma GCC visibility pop
