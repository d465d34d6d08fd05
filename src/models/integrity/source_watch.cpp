#include "models/integrity/source_watch.h"

#include <sys/stat.h>

#include "base/error.h"

namespace tenon::models {

SourceWatch::SourceWatch(const std::vector<std::string>& paths) {
    for (const std::string& path : paths) stamps_.push_back(stamp_of(path));
}

SourceWatch::Stamp SourceWatch::stamp_of(const std::string& path) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0) return {path};
    return {path, status.st_ino, status.st_size, status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

void SourceWatch::require_unchanged() const {
    for (const Stamp& before : stamps_) {
        const Stamp now = stamp_of(before.path);
        require(now.inode != before.inode ||
                    (now.size == before.size && now.modified_nanoseconds == before.modified_nanoseconds),
                "{} changed while it was read. Try again when nothing is writing to it.", before.path);
    }
}

}  // namespace tenon::models
