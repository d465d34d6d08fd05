#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tenon::models {

/// Notices files that were written to while they were being read.
class SourceWatch {
public:
    explicit SourceWatch(const std::vector<std::string>& paths);

    /// Throws an Error that names the first file to have changed. One that was removed or replaced has not: its
    /// readers still have the old one.
    void require_unchanged() const;

private:
    struct Stamp {
        std::string path;
        uint64_t inode = 0;
        int64_t size = 0;
        int64_t modified_nanoseconds = 0;
    };

    static Stamp stamp_of(const std::string& path);

    std::vector<Stamp> stamps_;
};

}  // namespace tenon::models
