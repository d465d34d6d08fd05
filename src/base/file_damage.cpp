#include "base/file_damage.h"

#include <algorithm>

#include "base/format.h"
#include "base/quoted.h"

namespace tenon {
namespace {

/// Fewer zeros than this at one end of a row may be chance.
constexpr uint64_t telling_zeros = 32;
/// A GGUF file's magic number, version and two counts.
constexpr uint64_t opening_bytes = 24;
constexpr const char* unfinished = "its download or copy did not finish. Download it again.";

bool is_zero(std::string_view bytes) {
    return bytes.find_first_not_of('\0') == std::string_view::npos;
}

/// Where the zeros that end `bytes` begin, judging by samples.
uint64_t start_of_last_zeros(std::string_view bytes) {
    const auto zeros_before = [&](uint64_t end) {
        const uint64_t count = std::min(end, shortest_gap);
        return is_zero(bytes.substr(end - count, count));
    };
    uint64_t low = bytes.size();
    uint64_t high = low;
    for (uint64_t step = shortest_gap; low > 0 && zeros_before(low); step *= 2) {
        high = low;
        low -= std::min(low, step);
    }
    while (high - low > shortest_gap) {
        const uint64_t middle = low + (high - low) / 2;
        (zeros_before(middle) ? high : low) = middle;
    }
    return bytes.substr(0, low).find_last_not_of('\0') + 1;
}

/// Whether zeros begin inside a row, and not because the matrix is padded with columns of them.
bool begins_inside_row(std::string_view bytes, const Extent& tensor, uint64_t begin) {
    if (begin <= tensor.offset) return false;
    const uint64_t rest = (tensor.end() - begin) % tensor.row_bytes;
    const bool has_row_above = begin - tensor.offset >= tensor.row_bytes;
    return rest >= telling_zeros && !(has_row_above && is_zero(bytes.substr(begin - tensor.row_bytes, rest)));
}

bool ends_inside_row(std::string_view bytes, const Extent& tensor, uint64_t end) {
    if (end >= tensor.end()) return false;
    const uint64_t part = (end - tensor.offset) % tensor.row_bytes;
    const bool has_row_below = tensor.end() - end >= tensor.row_bytes;
    return part >= telling_zeros && !(has_row_below && is_zero(bytes.substr(end - part + tensor.row_bytes, part)));
}

/// In a sparse matrix, zeros begin inside rows all the time.
bool follows_dense_data(std::string_view bytes, uint64_t begin) {
    const uint64_t sample = std::min(begin, shortest_gap);
    return bytes.substr(begin - sample, sample).find(std::string(telling_zeros, '\0')) == std::string_view::npos;
}

uint64_t rows_within(const Extent& tensor, uint64_t begin, uint64_t end) {
    const uint64_t first = (std::max(begin, tensor.offset) - tensor.offset + tensor.row_bytes - 1) / tensor.row_bytes;
    const uint64_t last = (std::min(end, tensor.end()) - tensor.offset) / tensor.row_bytes;
    return last > first ? last - first : 0;
}

/// Binary data has line feeds by chance, and seldom a carriage return before one.
std::optional<std::string> explain_text_mode(std::string_view bytes) {
    const std::string_view sample = bytes.substr(0, uint64_t{1} << 20);
    int line_ends = 0;
    for (size_t at = sample.find('\n', 1); at != std::string_view::npos; at = sample.find('\n', at + 1)) {
        if (sample[at - 1] != '\r') return std::nullopt;
        ++line_ends;
    }
    if (line_ends < 16) return std::nullopt;
    return "was copied as text, which put a carriage return before every line feed. Copy it again in binary mode; "
           "in git, mark it `-text`.";
}

std::string explain_restart(uint64_t position) {
    return format(
        "starts over after {} bytes: a second download was appended to an unfinished one. Download it again, or "
        "take out the second with `tail -c +{}`.",
        Grouped{position}, position + 1);
}

}  // namespace

std::optional<Damage> explain_gap(const TensorFile& file, uint64_t begin, uint64_t end) {
    if (end - begin < shortest_gap) return std::nullopt;
    const std::span<const Extent> touched(
        std::ranges::partition_point(file.tensors, [&](const Extent& tensor) { return tensor.end() <= begin; }),
        std::ranges::partition_point(file.tensors, [&](const Extent& tensor) { return tensor.offset < end; }));
    uint64_t rows = 0;
    int matrices = 0;
    for (const Extent& tensor : touched) {
        const uint64_t within = rows_within(tensor, begin, end);
        rows += within;
        matrices += within > 1 && within * tensor.row_bytes == tensor.bytes;
    }
    if (rows == 0) return std::nullopt;
    const bool cuts_a_row =
        begins_inside_row(file.bytes, touched.front(), begin) || ends_inside_row(file.bytes, touched.back(), end);
    if (!cuts_a_row && matrices < 2) return std::nullopt;
    const std::string others = touched.size() == 1 ? "" : format(" and the {} after it", touched.size() - 1);
    // A trained model does not turn to zeros for good, wherever in a row that begins.
    const bool stops = matrices >= 2 && end == file.bytes.size() && begin >= file.tensors.front().offset + shortest_gap;
    const bool certain = (cuts_a_row || stops) && follows_dense_data(file.bytes, begin);
    return Damage{format("has zeros in place of data from byte {} to {}, in tensor {}{}: {}{}", Grouped{begin},
                         end == file.bytes.size() ? "its end" : describe(Grouped{end}), Quoted{touched.front().name},
                         others, certain ? "" : "unless it was made so, ", unfinished),
                  certain};
}

std::optional<Damage> explain_zero_tail(const TensorFile& file) {
    return explain_gap(file, start_of_last_zeros(file.bytes), file.bytes.size());
}

std::optional<Damage> explain_excess(const TensorFile& file, uint64_t alignment) {
    if (file.tensors.empty()) return std::nullopt;
    const Extent& last = file.tensors.back();
    const uint64_t padded = last.end() + (alignment - last.bytes % alignment) % alignment;
    const uint64_t size = file.bytes.size();
    if (size <= padded) return std::nullopt;

    for (const uint64_t whole : {padded, last.end()}) {
        if (!file.bytes.substr(size - whole).starts_with(file.bytes.substr(0, opening_bytes))) continue;
        if (size - whole < last.end()) return Damage{explain_restart(size - whole), true};
        return Damage{
            format("holds the model twice, one download appended to another. `truncate -s {}` drops the second.",
                   padded),
            false};
    }
    if (auto explanation = explain_text_mode(file.bytes)) return Damage{std::move(*explanation), true};
    return Damage{format("has {} bytes, and its header accounts for only {}. If a download was resumed at the wrong "
                         "place, download it again.",
                         Grouped{size}, Grouped{padded}),
                  false};
}

std::optional<std::string> explain_broken_header(std::string_view bytes, uint64_t position) {
    if (bytes.size() < opening_bytes || position > bytes.size()) return std::nullopt;
    if (auto explanation = explain_text_mode(bytes)) return explanation;

    const size_t again = bytes.substr(0, position + opening_bytes).find(bytes.substr(0, opening_bytes), 1);
    if (again != std::string_view::npos) return explain_restart(again);

    // A sound header has zeros too, but then the field that was refused would not be among them.
    const uint64_t zeros = bytes.substr(0, position).find_last_not_of('\0') + 1;
    const std::string_view after = bytes.substr(position, shortest_gap);
    if (position - zeros < sizeof(uint64_t) || after.size() < shortest_gap || !is_zero(after)) return std::nullopt;
    return format("has zeros in place of its header from byte {}: {}", Grouped{zeros}, unfinished);
}

}  // namespace tenon
