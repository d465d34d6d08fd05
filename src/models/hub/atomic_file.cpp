#include "models/hub/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <random>

#include "base/error.h"

namespace tenon::models {
namespace {

/// Unlike realpath, also follows a link to a file that does not exist yet.
std::string follow_links(std::string path) {
    char target[PATH_MAX];
    for (int hops = 0; hops < 40; ++hops) {
        const ssize_t length = readlink(path.c_str(), target, sizeof target);
        if (length <= 0) break;
        path = (target[0] == '/' ? "" : parent_folder(path) + "/") + std::string(target, length);
    }
    return path;
}

std::string temporary_beside(const std::string& path) {
    std::random_device random;
    return format("{}/.tenon-{:08x}{:08x}.tmp", parent_folder(path), random(), random());
}

std::string path_of(const Descriptor& file) {
    return format("/proc/self/fd/{}", file.get());
}

/// A file that vanishes with the process unless it is given a name, where the system has such files.
Descriptor open_unnamed([[maybe_unused]] const std::string& folder) {
#ifdef O_TMPFILE
    Descriptor file(open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666));
    if (file && access(path_of(file).c_str(), F_OK) == 0) return file;
#endif
    return Descriptor();
}

}  // namespace

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
    require(!path_.empty(), "the name of the output file is empty");
    struct stat existing {};
    const bool exists = stat(path_.c_str(), &existing) == 0;
    if (!exists && errno != ENOENT) fail_on_file("write", path_);
    if (exists && !S_ISREG(existing.st_mode)) {
        file_ = Descriptor(open(path_.c_str(), O_WRONLY | O_CLOEXEC));
        if (!file_) fail_on_file("write", path_);
        return;
    }
    // Renaming would replace a file that its owner has made read-only.
    if (exists && access(path_.c_str(), W_OK) != 0) fail_on_file("write", path_);

    target_ = follow_links(path_);
    file_ = open_unnamed(parent_folder(target_));
    if (!file_) {
        temporary_ = temporary_beside(target_);
        file_ = Descriptor(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
        if (!file_) fail_on_file("write", path_);
    }
    if (exists) fchmod(file_.get(), existing.st_mode & 0777);
}

AtomicFile::~AtomicFile() {
    if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write(const void* data, size_t size) {
    write_all(file_.get(), {static_cast<const char*>(data), size}, path_);
}

void AtomicFile::commit() {
    if (!target_.empty()) {
        if (fsync(file_.get()) != 0 && errno != EINVAL) fail_on_file("write", path_);
        if (temporary_.empty()) {
            // A link cannot replace a file, so the name is given in two steps.
            temporary_ = temporary_beside(target_);
            if (linkat(AT_FDCWD, path_of(file_).c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
                fail_on_file("write", path_);
            }
        }
        if (std::rename(temporary_.c_str(), target_.c_str()) != 0) fail_on_file("write", path_);
        temporary_.clear();
    }
    file_ = Descriptor();
}

}  // namespace tenon::models
