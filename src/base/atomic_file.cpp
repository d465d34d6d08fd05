#include "base/atomic_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>

#include "base/error.h"
#include "base/folders.h"

namespace tenon {
namespace {

/// Unlike realpath, also follows a link to a file that does not exist yet. Empty for the name of an open descriptor,
/// whose holder would never see a new file.
std::string follow_links(std::string path) {
    for (int hops = 0; hops < 40; ++hops) {
        std::optional<std::string> target = link_target(path);
        if (!target) break;
        if (path.starts_with("/proc/") || path.starts_with("/dev/fd/")) return {};
        path = std::move(*target);
    }
    return path;
}

bool is_replaceable(const std::string& path) {
#ifdef STATX_ATTR_MOUNT_ROOT
    struct statx status {};
    if (statx(AT_FDCWD, path.c_str(), 0, 0, &status) == 0 && (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0) {
        return false;
    }
#endif
    return access(fs::path(path).replace_filename(".").c_str(), W_OK) == 0;
}

std::string temporary_beside(const std::string& path) {
    std::random_device random;
    return fs::path(path).replace_filename(format(".tenon-{:08x}{:08x}.tmp", random(), random()));
}

/// A writer holds a lock on its temporary file, so one that can be locked was left by a process that died.
void remove_abandoned_temporaries(const std::string& folder) {
    constexpr std::string_view shape = ".tenon-0123456789abcdef.tmp";
    for (const std::string& name : names_in(folder)) {
        if (name.size() != shape.size() || !name.starts_with(".tenon-") || !name.ends_with(".tmp")) continue;
        const std::string path = format("{}/{}", folder, name);
        const Descriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
        if (file && flock(file.get(), LOCK_EX | LOCK_NB) == 0) unlink(path.c_str());
    }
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

Descriptor open_scratch() {
    std::string name = std::filesystem::temp_directory_path() / "tenon-XXXXXX";
    Descriptor file(mkostemp(name.data(), O_CLOEXEC));
    if (!file) fail_on_file("write", name);
    unlink(name.c_str());
    return file;
}

}  // namespace

AtomicFile::AtomicFile(std::string path, IfIrreplaceable choice) : path_(std::move(path)) {
    require(!path_.empty(), "the name of the output file is empty");
    struct stat existing {};
    const bool exists = stat(path_.c_str(), &existing) == 0;
    if (!exists && errno != ENOENT) fail_on_file("write", path_);
    if (!exists || S_ISREG(existing.st_mode)) target_ = follow_links(path_);
    // Renaming would replace a file that its owner has made read-only.
    if (exists && access(path_.c_str(), W_OK) != 0) fail_on_file("write", path_);
    if (exists && !target_.empty() && !is_replaceable(target_)) {
        require(choice == IfIrreplaceable::overwrite,
                "cannot replace {}: it is a mount point, or its folder is read-only. Write to another place.", path_);
        target_.clear();
    }
    if (exists && existing.st_size == 0 && choice == IfIrreplaceable::overwrite) target_.clear();

    if (target_.empty()) {
        file_ = Descriptor(open(path_.c_str(), O_WRONLY | O_CLOEXEC));
        if (!file_) fail_on_file("write", path_);
        if (S_ISREG(existing.st_mode) && existing.st_size > 0) overwritten_ = std::exchange(file_, open_scratch());
        return;
    }
    open_temporary();
    if (exists) fchmod(file_.get(), existing.st_mode & 0777);
}

void AtomicFile::open_temporary() {
    remove_abandoned_temporaries(fs::path(target_).replace_filename("."));
    file_ = open_unnamed(fs::path(target_).replace_filename("."));
    if (file_) {
        flock(file_.get(), LOCK_EX);
        return;
    }
    // Until it is locked, another process may take the new file for an abandoned one.
    do {
        temporary_ = temporary_beside(target_);
        file_ = Descriptor(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
        if (!file_) fail_on_file("write", path_);
        flock(file_.get(), LOCK_EX);
    } while (access(temporary_.c_str(), F_OK) != 0 && errno == ENOENT);
}

AtomicFile::~AtomicFile() {
    if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::copy_over_old_contents() {
    const Descriptor target = std::move(overwritten_);
    const off_t size = lseek(file_.get(), 0, SEEK_CUR);
    // A full disk must show before the first byte is changed.
    if (size > 0 && fallocate(target.get(), FALLOC_FL_KEEP_SIZE, 0, size) != 0 && errno != EOPNOTSUPP) {
        fail_on_file("write", path_);
    }
    for (off_t done = 0; done < size;) {
        if (sendfile(target.get(), file_.get(), &done, size - done) <= 0 && errno != EINTR)
            fail_on_file("write", path_);
    }
    if (ftruncate(target.get(), size) != 0) fail_on_file("write", path_);
}

void AtomicFile::write(const void* data, size_t size) {
    write_all(file_.get(), {static_cast<const char*>(data), size}, path_);
}

void AtomicFile::finish_temporary() {
    if (fsync(file_.get()) != 0 && errno != EINVAL) fail_on_file("write", path_);
    if (!temporary_.empty()) return;
    // A link cannot replace a file, so the name is given in two steps.
    temporary_ = temporary_beside(target_);
    if (linkat(AT_FDCWD, path_of(file_).c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
        fail_on_file("write", path_);
    }
}

void AtomicFile::commit() {
    if (overwritten_) copy_over_old_contents();
    if (!target_.empty()) {
        finish_temporary();
        if (std::rename(temporary_.c_str(), target_.c_str()) != 0) fail_on_file("write", path_);
        temporary_.clear();
    }
    file_ = Descriptor();
}

bool AtomicFile::commit_if_new() {
    if (target_.empty()) return false;
    finish_temporary();
    if (link(temporary_.c_str(), target_.c_str()) == 0) return true;
    if (access(target_.c_str(), F_OK) == 0) return false;
    // This file system has no hard links.
    commit();
    return true;
}

}  // namespace tenon
