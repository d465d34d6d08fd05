#include "models/hub/text_file.h"

#include <fcntl.h>
#include <utf8proc.h>

#include <algorithm>
#include <cerrno>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file_clues.h"
#include "base/file_kind.h"
#include "base/quoted.h"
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

void refuse_binary(std::string_view start, const std::string& path) {
    // In UTF-16 and UTF-32 almost any bytes are text.
    for (const WideEncoding& encoding : wide_encodings) {
        if (start.starts_with(encoding.mark) || encoding.fits_unmarked(start)) return;
    }
    if (const std::optional<FileKind> kind = recognise_binary(start)) {
        fail("{} is {}, not text. Check the name, or save it as CSV if it is a table, and else as plain text.", path,
             kind->what);
    }
}

Descriptor open_to_read(const std::string& path) {
    Descriptor file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (file) return file;
    const int cause = errno;
    if (path != "-") require_readable_file(path);
    errno = cause;
    fail_on_file("open", path);
}

/// `check_start` sees the first bytes before the rest is read.
std::string read_bytes(const std::string& path, void (*check_start)(std::string_view, const std::string&)) {
    const Descriptor file = open_to_read(path);
    const uint64_t expected = file_size(path).value_or(0);
    std::string bytes;
    for (char buffer[16384];;) {
        const ssize_t count = read(file.get(), buffer, sizeof buffer);
        if (count == 0) return bytes;
        if (count < 0) fail_on_file("read", path);
        if (bytes.empty()) {
            if (check_start != nullptr) check_start({buffer, static_cast<size_t>(count)}, path);
            require_readable_size(expected, path);
            bytes.reserve(expected);
        }
        require_readable_size(bytes.size() + count, path);
        bytes.append(buffer, count);
    }
}

/// Throws if the text is recognisably something other than JSON.
void refuse_other_text(std::string_view text, const std::string& path) {
    const size_t first = text.find_first_not_of(" \t\r\n");
    require(first != std::string_view::npos, "{} is empty. Download it again.", path);
    if (const std::optional<FileKind> kind = recognise_stand_in(text)) {
        fail("{} is {}, not JSON. {}", path, kind->what, kind->advice);
    }
    require(!text.starts_with("{\\rtf"), "{} is rich text (RTF), not JSON. Save it as plain text.", path);
    require(text[first] != '\0', "{} starts with zeros: its download or copy did not finish. Download it again.", path);
    require("{[/"sv.find(text[first]) != std::string_view::npos, "{} is not a JSON object: it starts with {}", path,
            Quoted{text.substr(first)});
}

/// What usually lies behind the parser's complaint.
const char* likely_cause(std::string_view complaint) {
    constexpr const char* cut_short = ". The file is cut short; download it again.";
    constexpr std::pair<const char*, const char*> causes[] = {
        {"unexpected end of input", cut_short},
        {"missing closing quote", cut_short},
        {"U+0000", cut_short},
        {"ill-formed UTF-8", ". Save the file as UTF-8."},
        {"unexpected '}'", ". Is there a comma too many before it?"},
        {"unexpected ']'", ". Is there a comma too many before it?"},
        {"invalid literal", ". JSON has straight double quotes, and true, false and null in lower case."},
    };
    for (const auto& [words, cause] : causes) {
        if (complaint.find(words) != std::string_view::npos) return cause;
    }
    return "";
}

}  // namespace

std::string read_file(const std::string& path) {
    return read_bytes(path, nullptr);
}

std::string read_text_file(const std::string& path, LineEnds line_ends) {
    std::string text = decode(read_bytes(path, refuse_binary), path);
    if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
    if (line_ends == LineEnds::to_newline) unify_line_ends(text);
    return text;
}

nlohmann::json read_json_file(const std::string& path) {
    std::string text = read_text_file(path);
    refuse_other_text(text, path);
    nlohmann::json value;
    try {
        value = parse_json(std::move(text), path);
    } catch (const Error& error) {
        fail("{}{}", error.what(), likely_cause(error.what()));
    }
    require(value.is_object(), "{} holds a JSON {}, not an object", path, value.type_name());
    return value;
}

}  // namespace tenon::models
