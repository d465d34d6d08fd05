#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/descriptor.h"
#include "base/error.h"

namespace tenon {

MappedFile::MappedFile(const std::string& path) : path_(path) {
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    struct stat status {};
    if (!file || fstat(file.get(), &status) != 0) fail("cannot open {}: {}", path, std::strerror(errno));
    require(!S_ISDIR(status.st_mode), "{} is a folder, not a file", path);
    require(S_ISREG(status.st_mode), "{} is not a regular file", path);

    const auto size = static_cast<size_t>(status.st_size);
    if (size == 0) return;
    void* address = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
    if (address == MAP_FAILED) fail("cannot map {} ({} bytes): {}", path, Grouped{size}, std::strerror(errno));
    bytes_ = {static_cast<const std::byte*>(address), size};
}

MappedFile::~MappedFile() {
    if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

void MappedFile::populate() const {
    void* address = const_cast<std::byte*>(bytes_.data());
#ifdef MADV_POPULATE_READ
    if (madvise(address, bytes_.size(), MADV_POPULATE_READ) == 0) return;
#endif
    madvise(address, bytes_.size(), MADV_WILLNEED);
}

}  // namespace tenon
