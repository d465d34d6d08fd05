// The entry point that FastRPC calls, and the messages behind it.

#include "backends/hexagon/dsp/program.h"
#include "backends/hexagon/dsp/qurt.h"

namespace tenon::hexagon::dsp {
namespace {

using wire::Fault;

// FastRPC's own codes.
constexpr int out_of_memory = 2;
constexpr int bad_parameter = 14;

/// Shared memory is cached on the DSP, and the host reads and writes it between runs.
void synchronize_cache() {
    qurt_mem_cache_clean(0, 0, qurt_flush_and_invalidate_all, qurt_data_cache);
}

/// One host's threads and Programs. Starts as zeros.
class Session {
public:
    wire::Reply serve(const void* message, size_t size) {
        wire::Request request{};
        __builtin_memcpy(&request, message, min(size, sizeof request));
        if (request.version != wire::version) return {Fault::wrong_version, wire::version};
        if (size < sizeof request || (request.verb == wire::Verb::start) != (team_.size() == 0)) {
            return {Fault::bad_message, 0};
        }
        switch (request.verb) {
            case wire::Verb::start:
                team_.start(request.threads);
                return {team_.size() > 0 ? Fault::ok : Fault::no_threads, team_.size()};
            case wire::Verb::load: return load(request.program, message, size);
            case wire::Verb::run: return run(request);
            case wire::Verb::unload: unload(find(request.program)); return {};
        }
        return {Fault::bad_message, 0};
    }

    void close() {
        team_.stop();
        while (programs_ != nullptr) unload(programs_);
        free(workspace_);
    }

private:
    struct Entry {
        Entry* next;
        uint32_t number;
        Program program;
    };

    /// The link to that entry, or the null at the list's end.
    Entry*& find(uint32_t number) {
        Entry** link = &programs_;
        while (*link != nullptr && (*link)->number != number) link = &(*link)->next;
        return *link;
    }

    static void unload(Entry*& link) {
        Entry* const entry = link;
        if (entry == nullptr) return;
        link = entry->next;
        entry->program.release();
        free(entry);
    }

    wire::Reply load(uint32_t number, const void* message, size_t size) {
        Entry*& link = find(number);
        if (link != nullptr) return {Fault::bad_message, 0};
        link = static_cast<Entry*>(allocate_zeros(sizeof(Entry)));
        if (link == nullptr) return {Fault::no_memory, 0};
        link->number = number;
        wire::Reply reply = link->program.load(message, size);
        if (reply.fault == Fault::ok && !reserve(link->program.workspace_bytes())) reply = {Fault::no_memory, 0};
        if (reply.fault != Fault::ok) unload(link);
        return reply;
    }

    bool reserve(uint64_t bytes) {
        if (bytes <= workspace_bytes_) return true;
        void* const larger = allocate_zeros(bytes);
        if (larger == nullptr) return false;
        free(workspace_);
        workspace_ = static_cast<char*>(larger);
        workspace_bytes_ = bytes;
        return true;
    }

    wire::Reply run(const wire::Request& request) {
        Entry* const entry = find(request.program);
        if (entry == nullptr) return {Fault::no_program, request.program};
        synchronize_cache();
        const wire::Reply reply = entry->program.run(team_, {request.token, request.position, workspace_});
        synchronize_cache();
        return reply;
    }

    Team team_;
    Entry* programs_;
    /// Programs run one at a time, so they share it.
    char* workspace_;
    uint64_t workspace_bytes_;
};

Session* session_of(uint64_t handle) {
    return reinterpret_cast<Session*>(static_cast<uintptr_t>(handle));
}

}  // namespace
}  // namespace tenon::hexagon::dsp

using namespace tenon::hexagon;

int tenon_skel_handle_invoke(uint64_t handle, uint32_t scalars, wire::Argument* arguments) {
    switch (scalars) {
        case wire::open_method:
            arguments[2].handle = reinterpret_cast<uintptr_t>(dsp::allocate_zeros(sizeof(dsp::Session)));
            return arguments[2].handle != 0 ? 0 : dsp::out_of_memory;
        case wire::close_method:
            dsp::session_of(arguments[0].handle)->close();
            free(dsp::session_of(arguments[0].handle));
            return 0;
        case wire::message_method:
            if (arguments[1].buffer.size < sizeof(wire::Reply)) return dsp::bad_parameter;
            *static_cast<wire::Reply*>(arguments[1].buffer.data) =
                dsp::session_of(handle)->serve(arguments[0].buffer.data, arguments[0].buffer.size);
            return 0;
        default: return dsp::bad_parameter;
    }
}
