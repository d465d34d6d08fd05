#include "models/hub/text_file.h"

#include <fcntl.h>
#include <iconv.h>

#include <algorithm>
#include <cerrno>
#include <nlohmann/json.hpp>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/file_clues.h"
#include "base/file_kind.h"
#include "base/folders.h"
#include "base/quoted.h"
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

/// The encoding that a byte-order mark names, as iconv calls it. Null if the text has none but UTF-8's.
const char* marked_encoding(std::string_view bytes) {
    if (bytes.starts_with("\xFF\xFE\0\0"sv) || bytes.starts_with("\0\0\xFE\xFF"sv)) return "UTF-32";
    return bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF") ? "UTF-16" : nullptr;
}

std::string to_utf8(std::string& bytes, const char* encoding, const std::string& path) {
    iconv_t opened = iconv_open("UTF-8", encoding);
    if (reinterpret_cast<intptr_t>(opened) == -1) fail_on_file(format("convert from {}", encoding), path);
    const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
    std::string text(bytes.size() / 2 * 3, '\0');
    char* in = bytes.data();
    char* out = text.data();
    size_t unread = bytes.size();
    size_t room = text.size();
    iconv(converter.get(), &in, &unread, &out, &room);
    require(unread == 0, "{} is not valid {} at byte {}", path, encoding, Grouped{bytes.size() - unread});
    text.resize(text.size() - room);
    return text;
}

void refuse_zeros(std::string_view text, const std::string& path) {
    const size_t zero = text.find('\0');
    if (zero == std::string_view::npos) return;
    require(text.find_first_not_of('\0', zero) != std::string_view::npos || text.size() - zero < 4,
            "{} {}: its download or copy did not finish. Download it again.", path,
            zero == 0 ? "starts with zeros" : "is cut short, and ends in zeros");
    fail(
        "{} has a zero at byte {}, so it is not UTF-8 text. If it is UTF-16 without a byte-order mark, save it as "
        "UTF-8.",
        path, Grouped{zero});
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
    if (marked_encoding(start) != nullptr) return;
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
    const uint64_t expected = size_of_file(path).value_or(0);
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
    require("{[/"sv.find(text[first]) != std::string_view::npos, "{} is not a JSON object: it starts with {}", path,
            Quoted{text.substr(first)});
}

}  // namespace

std::string read_file(const std::string& path) {
    return read_bytes(path, nullptr);
}

std::string read_text_file(const std::string& path, LineEnds line_ends) {
    std::string text = read_bytes(path, refuse_binary);
    if (const char* encoding = marked_encoding(text)) text = to_utf8(text, encoding, path);
    refuse_zeros(text, path);
    if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
    if (line_ends == LineEnds::to_newline) unify_line_ends(text);
    return text;
}

nlohmann::json read_json_file(const std::string& path) {
    std::string text = read_text_file(path);
    refuse_other_text(text, path);
    nlohmann::json value = parse_json(std::move(text), path);
    require(value.is_object(), "{} holds a JSON {}, not an object", path, value.type_name());
    return value;
}

}  // namespace tenon::models
