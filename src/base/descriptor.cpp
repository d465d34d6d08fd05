#include "base/descriptor.h"

#include <sys/stat.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace tenon {

bool Descriptor::is_at(const std::string& path) const {
    struct stat opened {};
    struct stat named {};
    return fstat(number_, &opened) == 0 && stat(path.c_str(), &named) == 0 && opened.st_ino == named.st_ino;
}

void fail_on_file(std::string_view action, const std::string& path) {
    fail("cannot {} {}: {}", action, path, std::strerror(errno));
}

void write_all(int descriptor, std::string_view bytes, const std::string& path) {
    while (!bytes.empty()) {
        const ssize_t written = write(descriptor, bytes.data(), bytes.size());
        if (written < 0 && errno == EINTR) continue;
        if (written < 0) fail_on_file("write", path);
        bytes.remove_prefix(written);
    }
}

}  // namespace tenon
