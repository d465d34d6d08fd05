#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "base/descriptor.h"

namespace tenon::cli {

struct Pipe {
    Pipe() {
        std::array<int, 2> ends{};
        if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_on_file("create", "a pipe");
        reader = Descriptor(ends[0]);
        writer = Descriptor(ends[1]);
    }

    Descriptor reader;
    Descriptor writer;
};

inline pid_t checked_fork() {
    const pid_t child = fork();
    if (child < 0) fail_on_file("start", "a process");
    return child;
}

}  // namespace tenon::cli
