// FastRPC's driver, as a program for qemu-hexagon: it maps the host's buffers and calls the DSP's library. Doorbells
// come from a socket on its standard input, and it ends when that closes.

#include "backends/hexagon/dsp/emulator/linux.h"
#include "backends/hexagon/dsp/qurt.h"
#include "backends/hexagon/wire/doorbell.h"

using namespace tenon::hexagon;
using namespace tenon::hexagon::emulator;

namespace {

constexpr int socket = 0;
constexpr int failure = -1;

struct Mapping {
    wire::Buffer buffer;
    /// Null in a free slot.
    char* address;
    /// Calls of HAP_mmap_get that no HAP_mmap_put has answered.
    int users;
};

Mapping mappings[1024];

Mapping* find(int descriptor) {
    for (Mapping& mapping : mappings) {
        if (mapping.address != nullptr && mapping.buffer.descriptor == descriptor) return &mapping;
    }
    return nullptr;
}

int add_mapping(wire::Buffer buffer, int file) {
    if (file < 0 || find(buffer.descriptor) != nullptr) return failure;
    for (Mapping& mapping : mappings) {
        if (mapping.address != nullptr) continue;
        mapping = {buffer, map(buffer.size, file), 0};
        return mapping.address != nullptr ? 0 : failure;
    }
    return failure;
}

int remove_mapping(Mapping* mapping) {
    if (mapping == nullptr || mapping->users != 0) return failure;
    call(SystemCall::munmap, mapping->address, mapping->buffer.size);
    mapping->address = nullptr;
    return 0;
}

bool pass(wire::Buffer buffer, wire::Argument& argument) {
    const Mapping* const mapping = find(buffer.descriptor);
    if (mapping == nullptr || buffer.size > mapping->buffer.size) return false;
    argument.buffer = {mapping->address, buffer.size};
    return true;
}

int answer(uint64_t handle, const wire::Doorbell& doorbell, int file) {
    using Action = wire::Doorbell::Action;
    if (doorbell.action == Action::map) return add_mapping(doorbell.buffer, file);
    if (doorbell.action == Action::unmap) return remove_mapping(find(doorbell.buffer.descriptor));
    wire::Argument arguments[2];
    if (!pass(doorbell.buffer, arguments[0]) || !pass(doorbell.reply, arguments[1])) return failure;
    return tenon_skel_handle_invoke(handle, wire::message_method, arguments);
}

/// `file` becomes the one that the packet carried, or -1.
bool receive(wire::Doorbell& doorbell, int& file) {
    // Linux's cmsghdr, iovec and msghdr.
    struct {
        size_t size;
        int level;
        int type;
        int file;
    } control{0, 0, 0, -1};
    struct {
        void* data;
        size_t size;
    } part{&doorbell, sizeof doorbell};
    struct {
        void* name;
        size_t name_size;
        void* parts;
        size_t part_count;
        void* control;
        size_t control_size;
        int flags;
    } header{nullptr, 0, &part, 1, &control, sizeof control, 0};
    const long size = call(SystemCall::recvmsg, socket, &header, 0);
    file = control.file;
    return size == sizeof doorbell;
}

int serve() {
    wire::Argument opening[3] = {};
    if (tenon_skel_handle_invoke(0, wire::open_method, opening) != 0) return 1;
    wire::Doorbell doorbell{};
    for (int file = -1; receive(doorbell, file);) {
        const int32_t status = answer(opening[2].handle, doorbell, file);
        if (file >= 0) call(SystemCall::close, file);
        call(SystemCall::write, socket, &status, sizeof status);
    }
    return tenon_skel_handle_invoke(0, wire::close_method, &opening[2]);
}

}  // namespace

int HAP_mmap_get(int descriptor, void** address, uint64_t* /*physical_address*/) {
    Mapping* const mapping = find(descriptor);
    if (mapping == nullptr) return failure;
    ++mapping->users;
    *address = mapping->address;
    return 0;
}

int HAP_mmap_put(int descriptor) {
    --find(descriptor)->users;
    return 0;
}

extern "C" void _start() {
    call(SystemCall::exit_group, serve());
}
