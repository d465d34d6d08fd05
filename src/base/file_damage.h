#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

// The marks that a failed transfer leaves in a file of tensors. Each check reads a few pages, however long the file
// is, and each explanation continues a sentence that the file's name begins.
namespace tenon {

/// Where a tensor lies in its file. It has at least one byte.
struct Extent {
    std::string_view name;
    uint64_t offset;
    uint64_t bytes;
    uint64_t row_bytes;

    uint64_t end() const { return offset + bytes; }
};

/// A file's bytes, and its tensors in order of offset.
struct TensorFile {
    std::string_view bytes;
    std::span<const Extent> tensors;
};

inline std::string_view as_text(std::span<const std::byte> bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

struct Damage {
    std::string explanation;
    bool spoils_tensors;  ///< false if they may well be as they were written
};

/// Zeros are no sign of damage unless there are this many together.
inline constexpr uint64_t shortest_gap = 4096;

/// If the run of zeros from `begin` to `end` is data that never arrived, says where it lies. Models do have zeros, but
/// as whole rows, whole columns, or a matrix here and there; a transfer stops anywhere.
std::optional<Damage> explain_gap(const TensorFile& file, uint64_t begin, uint64_t end);

/// The same for zeros at the end, where a download stopped in a file that was given its full length beforehand.
std::optional<Damage> explain_zero_tail(const TensorFile& file);

/// For a file that has more bytes than its tensors and their padding take.
std::optional<Damage> explain_excess(const TensorFile& file, uint64_t alignment);

/// For a header that stopped making sense at `position`.
std::optional<std::string> explain_broken_header(std::string_view bytes, uint64_t position);

}  // namespace tenon
