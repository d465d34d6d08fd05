#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <utility>

namespace tenon {

/// A whole regular file, mapped read-only.
class MappedFile {
public:
    /// Throws an Error that names the path and the cause.
    explicit MappedFile(const std::string& path);
    MappedFile(MappedFile&& other) noexcept : path_(std::move(other.path_)), bytes_(std::exchange(other.bytes_, {})) {}
    MappedFile& operator=(MappedFile&& other) noexcept {
        std::swap(path_, other.path_);
        std::swap(bytes_, other.bytes_);
        return *this;
    }
    ~MappedFile();

    const std::string& path() const { return path_; }
    std::span<const std::byte> bytes() const { return bytes_; }

    /// Maps every page now, which is much faster than a fault for each when all will be read.
    void populate() const;

private:
    std::string path_;
    std::span<const std::byte> bytes_;
};

}  // namespace tenon
