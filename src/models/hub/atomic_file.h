#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "models/hub/posix.h"

namespace tenon::models {

/// An output file that appears whole or not at all. Until `commit`, a file already at the path is untouched, and
/// an error leaves nothing behind. Nor does a kill, on file systems that have unnamed files. Errors name the path.
///
/// A symbolic link is written through. A pipe or a device, such as /dev/stdout, is written directly.
class AtomicFile {
public:
    explicit AtomicFile(std::string path);
    AtomicFile(const AtomicFile&) = delete;
    AtomicFile& operator=(const AtomicFile&) = delete;
    ~AtomicFile();

    /// Appends, without buffering.
    void write(const void* data, size_t size);
    void write(std::string_view text) { write(text.data(), text.size()); }

    /// Flushes to the disk and gives the file its name.
    void commit();

private:
    std::string path_;
    std::string target_;     ///< the path with links followed; empty when writing directly
    std::string temporary_;  ///< empty while the file has no name
    Descriptor file_;
};

}  // namespace tenon::models
