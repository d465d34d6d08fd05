// qemu-hexagon as a child process, with memfds for memory and a socket for a doorbell.

#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "backends/hexagon/transport.h"
#include "backends/hexagon/wire/doorbell.h"
#include "base/error.h"

namespace tenon::hexagon {
namespace {

using Action = wire::Doorbell::Action;

wire::Buffer name_of(const SharedBytes& bytes) {
    return {bytes.descriptor, static_cast<uint32_t>(bytes.size)};
}

/// Returns 0 or an errno.
int spawn_qemu(pid_t& child, std::string program, int input) {
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
    // In a process group of its own, so that Ctrl-C is the client's to handle.
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    std::string qemu = "qemu-hexagon";
    char* const arguments[] = {qemu.data(), program.data(), nullptr};
    // Without the environment, which under `tenon exec` would load Tenon into qemu.
    char* const environment[] = {nullptr};
    const int error = posix_spawnp(&child, qemu.c_str(), &files, &attributes, arguments, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return error;
}

class Emulator final : public Connection {
public:
    Emulator(const std::string& program, Seconds limit) : limit_(limit) {
        int ends[2];
        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
            fail("cannot make a socket for the emulator: {}", std::strerror(errno));
        }
        socket_ = ends[0];
        const int error = spawn_qemu(child_, program, ends[1]);
        close(ends[1]);
        if (error == 0) return;
        close(socket_);
        fail("cannot start qemu-hexagon: {}. Debian has it in qemu-user.", std::strerror(error));
    }

    ~Emulator() override {
        // A client that reaps its children may have reaped this one, and then the number is no longer ours.
        if (waitpid(child_, nullptr, WNOHANG) == 0) {
            kill(child_, SIGKILL);
            waitpid(child_, nullptr, 0);
        }
        close(socket_);
    }

    void map(const SharedBytes& bytes) override {
        if (ring({Action::map, name_of(bytes), {}}, limit_) != 0) {
            fail("the DSP has no room to map {} bytes", Grouped{bytes.size});
        }
    }

    void unmap(const SharedBytes& bytes) override {
        require(ring({Action::unmap, name_of(bytes), {}}, limit_) == 0, "the DSP cannot unmap a buffer");
    }

    void send(const SharedBytes& descriptor, size_t size, const SharedBytes& acknowledgement, Seconds limit) override {
        const wire::Buffer message{descriptor.descriptor, static_cast<uint32_t>(size)};
        const int status = ring({Action::invoke, message, name_of(acknowledgement)}, limit);
        require(status == 0, "the DSP refused the call with error {}", status);
    }

private:
    int32_t ring(wire::Doorbell doorbell, Seconds limit) const {
        iovec part{&doorbell, sizeof doorbell};
        msghdr packet{};
        packet.msg_iov = &part;
        packet.msg_iovlen = 1;
        alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
        if (doorbell.action == Action::map) {
            packet.msg_control = control;
            packet.msg_controllen = sizeof control;
            cmsghdr* const file = CMSG_FIRSTHDR(&packet);
            file->cmsg_len = CMSG_LEN(sizeof(int));
            file->cmsg_level = SOL_SOCKET;
            file->cmsg_type = SCM_RIGHTS;
            std::memcpy(CMSG_DATA(file), &doorbell.buffer.descriptor, sizeof(int));
        }
        require(sendmsg(socket_, &packet, MSG_NOSIGNAL) == sizeof doorbell, "the DSP has died");

        pollfd answer{socket_, POLLIN, 0};
        for (Seconds waited{}; waited < limit;) {
            const int ready = poll(&answer, 1, tick.count());
            if (ready == 0) waited += tick;
            if (ready <= 0) continue;
            int32_t status = 0;
            require(recv(socket_, &status, sizeof status, 0) == sizeof status, "the DSP has died");
            return status;
        }
        fail("the DSP has not answered in {:.1f} s", limit.count());
    }

    Seconds limit_;
    int socket_;
    pid_t child_ = 0;
};

class EmulatorTransport final : public Transport {
public:
    explicit EmulatorTransport(std::string program) : program_(std::move(program)) {}

    const char* description() const override { return "Hexagon DSP, emulated by qemu"; }
    double slowest_rate() const override { return 2e5; }

    SharedBytes allocate(size_t size) override {
        const int file = memfd_create("tenon-hexagon", MFD_CLOEXEC);
        if (file < 0) return {};
        void* const address = ftruncate(file, static_cast<off_t>(size)) == 0
                                  ? mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                                  : MAP_FAILED;
        if (address != MAP_FAILED) return {static_cast<std::byte*>(address), size, file};
        close(file);
        return {};
    }

    void release(const SharedBytes& bytes) override {
        munmap(bytes.base, bytes.size);
        close(bytes.descriptor);
    }

    std::unique_ptr<Connection> connect(Seconds limit) override { return std::make_unique<Emulator>(program_, limit); }

private:
    std::string program_;
};

}  // namespace

std::unique_ptr<Transport> emulator_transport(std::string program) {
    return std::make_unique<EmulatorTransport>(std::move(program));
}

}  // namespace tenon::hexagon
