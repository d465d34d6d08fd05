#include "models/hub/text_file.h"

#include <fcntl.h>
#include <utf8proc.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "models/hub/posix.h"
#include "models/json.h"

namespace tenon::models {
namespace {

using namespace std::string_view_literals;

constexpr uint64_t max_file_bytes = uint64_t{512} << 20;

void require_readable_size(uint64_t bytes, const std::string& path) {
    require(bytes <= max_file_bytes,
            "{} has more than {} MiB, the limit for a file that is read whole. Is it the right file?", path,
            max_file_bytes >> 20);
}

struct WideEncoding {
    std::string_view mark;
    bool big_endian;

    size_t unit_size() const { return mark.size(); }

    uint32_t unit(std::string_view bytes, size_t at) const {
        uint32_t value = 0;
        for (size_t i = 0; i < unit_size(); ++i) {
            value = value << 8 | static_cast<uint8_t>(bytes[at + (big_endian ? i : unit_size() - 1 - i)]);
        }
        return value;
    }

    /// Without a mark, an encoding shows in text that is mostly Latin letters, padded with zero bytes.
    bool fits_unmarked(std::string_view bytes) const {
        if (bytes.size() < 2 * unit_size() || bytes.size() % unit_size() != 0) return false;
        size_t latin = 0;
        for (size_t at = 0; at < bytes.size(); at += unit_size()) {
            const uint32_t value = unit(bytes, at);
            if (value == 0 || value > 0x10FFFF) return false;
            latin += value < 0x100;
        }
        return 2 * latin > bytes.size() / unit_size();
    }
};

// UTF-32 is first because its little-endian mark begins with UTF-16's.
constexpr WideEncoding wide_encodings[] = {
    {"\xFF\xFE\0\0"sv, false}, {"\0\0\xFE\xFF"sv, true}, {"\xFF\xFE"sv, false}, {"\xFE\xFF"sv, true}};

std::string to_utf8(std::string_view bytes, const WideEncoding& encoding, const std::string& path) {
    const size_t step = encoding.unit_size();
    require(bytes.size() % step == 0, "{} is UTF-{} text that ends in the middle of a character", path, 8 * step);
    std::string text;
    for (size_t at = 0; at < bytes.size(); at += step) {
        uint32_t code = encoding.unit(bytes, at);
        if (step == 2 && code >> 10 == 0x36 && at + 2 < bytes.size() && encoding.unit(bytes, at + 2) >> 10 == 0x37) {
            at += 2;
            code = 0x10000 + ((code & 0x3FF) << 10 | (encoding.unit(bytes, at) & 0x3FF));
        }
        const auto character = static_cast<int32_t>(code);
        require(utf8proc_codepoint_valid(character), "{} is not valid UTF-{} at byte {}", path, 8 * step, Grouped{at});
        uint8_t encoded[4];
        text.append(reinterpret_cast<const char*>(encoded), utf8proc_encode_char(character, encoded));
    }
    return text;
}

std::string decode(std::string bytes, const std::string& path) {
    for (const WideEncoding& encoding : wide_encodings) {
        if (bytes.starts_with(encoding.mark)) return to_utf8(bytes, encoding, path);
    }
    if (bytes.find('\0') == std::string::npos) return bytes;
    for (const WideEncoding& encoding : wide_encodings) {
        if (encoding.fits_unmarked(bytes)) return to_utf8(bytes, encoding, path);
    }
    return bytes;
}

void unify_line_ends(std::string& text) {
    size_t kept = 0;
    for (size_t at = 0; at < text.size(); ++at) {
        if (text[at] == '\r' && text[at + 1] == '\n') continue;
        text[kept++] = text[at] == '\r' ? '\n' : text[at];
    }
    text.resize(kept);
}

}  // namespace

std::string read_file(const std::string& path) {
    const Descriptor file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file) fail_on_file("open", path);
    std::string bytes;
    const uint64_t expected = file_size(path).value_or(0);
    require_readable_size(expected, path);
    bytes.reserve(expected);
    for (char buffer[16384];;) {
        const ssize_t count = read(file.get(), buffer, sizeof buffer);
        if (count == 0) return bytes;
        if (count < 0) fail_on_file("read", path);
        require_readable_size(bytes.size() + count, path);
        bytes.append(buffer, count);
    }
}

std::string read_text_file(const std::string& path, LineEnds line_ends) {
    std::string text = decode(read_file(path), path);
    if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
    if (line_ends == LineEnds::to_newline) unify_line_ends(text);
    return text;
}

nlohmann::json read_json_file(const std::string& path) {
    std::string text = read_text_file(path);
    require(text.find_first_not_of(" \t\r\n") != std::string::npos, "{} is empty", path);
    require(!text.starts_with("version https://git-lfs"), "{} is a Git LFS pointer, not the file. Run `git lfs pull`.",
            path);
    nlohmann::json value = parse_json(std::move(text), path);
    require(value.is_object(), "{} holds a JSON {}, not an object", path, value.type_name());
    return value;
}

}  // namespace tenon::models
