#include "backends/mpi/module/shares.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/atomic_file.h"
#include "base/descriptor.h"
#include "base/folders.h"

namespace tenon::mpi {
namespace {

size_t page_size() {
    return sysconf(_SC_PAGESIZE);
}

size_t extent_of(const device::Selection& selection) {
    const auto& [offset, bytes] = selection.pieces.back();
    return (selection.repeats - 1) * selection.period + offset + bytes;
}

Digest digest_of(const std::byte* source, const device::Selection& selection) {
    XXH3_state_t state{};
    XXH3_128bits_reset(&state);
    selection.for_each([&](int64_t offset, int64_t bytes) { XXH3_128bits_update(&state, source + offset, bytes); });
    const XXH128_hash_t hash = XXH3_128bits_digest(&state);
    return {hash.high64, hash.low64};
}

void advise(const std::byte* source, const device::Selection& selection, int advice) {
    const std::byte* const first = source + selection.pieces.front().offset;
    const std::byte* const page = first - reinterpret_cast<uintptr_t>(first) % page_size();
    madvise(const_cast<std::byte*>(page), source + extent_of(selection) - page, advice);
}

/// Only a shared, read-only mapping is sure to have the file's bytes.
void find_origin(const std::byte* source, Share& share) {
    const auto address = reinterpret_cast<uintptr_t>(source);
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        char* rest = nullptr;
        const uintptr_t begin = std::strtoull(line.c_str(), &rest, 16);
        const uintptr_t end = std::strtoull(rest + 1, &rest, 16);
        if (address < begin || address >= end) continue;
        std::istringstream fields(rest);
        std::string rights, device, inode, path;
        fields >> rights >> std::hex >> share.offset >> device >> inode >> std::ws;
        share.offset += address - begin;
        if (std::getline(fields, path) && rights == "r--s" && extent_of(share.selection) <= end - address)
            share.path = path;
        return;
    }
}

fs::path cached_path(const Digest& digest) {
    const auto variable = [](const char* name) {
        return fs::path(std::getenv(name) != nullptr ? std::getenv(name) : "");
    };
    fs::path folder = variable("XDG_CACHE_HOME");
    if (folder.empty() && !variable("HOME").empty()) folder = variable("HOME") / ".cache";
    return folder.empty() ? folder : folder / "tenon/shares" / format("{:016x}{:016x}", digest[0], digest[1]);
}

enum class Finding { unreadable, different, same };

Finding map_share(const std::string& path, uint64_t offset, const Digest& digest, MappedShare& mapped) {
    const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    struct stat status {};
    if (!file || fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return Finding::unreadable;
    const size_t extent = extent_of(mapped.selection);
    if (offset + extent > static_cast<uint64_t>(status.st_size)) return Finding::different;

    const size_t lead = offset % page_size();
    void* const pages =
        mmap(nullptr, lead + extent, PROT_READ, MAP_SHARED, file.get(), static_cast<off_t>(offset - lead));
    if (pages == MAP_FAILED) fail_on_file("map", path);
    mapped.data = {static_cast<const std::byte*>(pages) + lead,
                   [=](const std::byte*) { munmap(pages, lead + extent); }};
    return digest_of(mapped.data.get(), mapped.selection) == digest ? Finding::same : Finding::different;
}

}  // namespace

Share Share::of(const std::byte* source, const device::Selection& selection) {
    Share share{{}, {}, 0, selection};
    find_origin(source, share);
    if (!share.path.empty()) advise(source, selection, MADV_WILLNEED);
    share.digest = digest_of(source, selection);
    return share;
}

void Share::release_source(const std::byte* source) const {
    if (!path.empty()) advise(source, selection, MADV_DONTNEED);
}

void Share::write_to(ByteWriter& writer) const {
    writer.put(digest, path, offset, selection.period, selection.repeats, selection.pieces);
}

Share Share::read_from(ByteReader& reader) {
    Share share{};
    reader.get(share.digest, share.path, share.offset, share.selection.period, share.selection.repeats,
               share.selection.pieces);
    require(!share.selection.pieces.empty(), "a share is empty");
    return share;
}

std::optional<MappedShare> find_share(const Share& share) {
    MappedShare mapped{nullptr, share.selection};
    // Nothing before the first piece is mapped.
    const int64_t skipped = share.selection.pieces.front().offset;
    for (device::Selection::Piece& piece : mapped.selection.pieces) piece.offset -= skipped;
    const Finding finding = map_share(share.path, share.offset + skipped, share.digest, mapped);
    if (finding == Finding::same) return mapped;
    require(
        finding == Finding::unreadable,
        "its {} is another file than rank 0's: they differ in the tensor at byte {}. Copy the file again, or remove "
        "it to have the share sent.",
        share.path, Grouped{share.offset});

    mapped.selection = device::Selection::all(share.selection.bytes());
    if (map_share(cached_path(share.digest), 0, share.digest, mapped) == Finding::same) return mapped;
    return {};
}

void keep_share(const Digest& digest, const device::Memory& memory, size_t offset, size_t size) {
    const fs::path path = cached_path(digest);
    require(!path.empty(), "neither XDG_CACHE_HOME nor HOME is set");
    create_folders(path.parent_path());
    // The model's file may be private.
    fs::permissions(path.parent_path(), fs::perms::owner_all);
    AtomicFile file(path);
    Bytes piece(std::min<size_t>(size, 4 << 20));
    for (size_t done = 0; done < size; done += piece.size()) {
        piece.resize(std::min(piece.size(), size - done));
        memory.read(offset + done, piece.data(), piece.size());
        file.write(piece.data(), piece.size());
    }
    file.commit();
}

}  // namespace tenon::mpi
