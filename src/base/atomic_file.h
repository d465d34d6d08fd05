#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/descriptor.h"

namespace tenon {

/// An output file that appears whole or not at all. Until `commit`, a file already at the path is untouched, and
/// an error leaves nothing behind. Nor does a kill, on file systems that have unnamed files; on others, the next
/// output in that folder removes what it left. Errors name the path.
///
/// A symbolic link is written through. A pipe, a device or an open descriptor, such as /dev/stdout, is written
/// directly.
class AtomicFile {
public:
    /// For a file that may be written but not replaced: one in a read-only folder, or mounted into a container.
    /// `overwrite` also takes an empty file, which a caller of the library may hold open, as from mkstemp.
    /// What is to overwrite data waits in the temporary folder until `commit`, since it may be read from that data.
    enum class IfIrreplaceable { refuse, overwrite };

    explicit AtomicFile(std::string path, IfIrreplaceable choice = IfIrreplaceable::refuse);
    AtomicFile(const AtomicFile&) = delete;
    AtomicFile& operator=(const AtomicFile&) = delete;
    ~AtomicFile();

    /// Appends, without buffering.
    void write(const void* data, size_t size);
    void write(std::string_view text) { write(text.data(), text.size()); }

    /// Flushes to the disk and gives the file its name.
    void commit();

    /// The same, unless a file has taken that name by now.
    bool commit_if_new();

private:
    void finish_temporary();
    void open_temporary();
    void copy_over_old_contents();

    std::string path_;
    std::string target_;     ///< the path with links followed; empty when writing directly
    std::string temporary_;  ///< empty while the file has no name
    Descriptor file_;
    Descriptor overwritten_;  ///< the file at the path, while `file_` holds what will be copied over it
};

}  // namespace tenon
