#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "base/bytes.h"
#include "device/memory.h"

// A rank's share of a weight tensor, and the files from which it can get that without being sent it.
namespace tenon::mpi {

using Digest = std::array<uint64_t, 2>;

struct Share {
    /// Of the selected bytes. It tells damage and mistakes, and is no proof against forgery.
    Digest digest;
    /// Where rank 0 has mapped the tensor from, or empty.
    std::string path;
    uint64_t offset;
    device::Selection selection;

    /// For bytes in this process.
    static Share of(const std::byte* source, const device::Selection& selection);
    /// Takes a mapped tensor's pages out of this process. They come back if it reads them again.
    void release_source(const std::byte* source) const;

    void write_to(ByteWriter& writer) const;
    static Share read_from(ByteReader& reader);
};

/// A stretch of a file, mapped read-only, and the bytes of it that are a share.
struct MappedShare {
    std::shared_ptr<const std::byte> data;
    device::Selection selection;
};

/// In rank 0's file, or else in the cache. Throws if this machine has a file at that path with other contents.
std::optional<MappedShare> find_share(const Share& share);

/// Puts bytes in the cache. Throws if it cannot.
void keep_share(const Digest& digest, const device::Memory& memory, size_t offset, size_t size);

}  // namespace tenon::mpi
