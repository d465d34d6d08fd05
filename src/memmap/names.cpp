#include "memmap/names.h"

#include <utf8proc.h>

#include <charconv>

#include "base/format.h"

namespace tenon::memmap {
namespace {

/// Removes `separator` and a number from the end of a name, if both are there.
std::optional<uint32_t> take_number(std::string_view& name, std::string_view separator) {
    const std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
    uint32_t number = 0;
    if (!stem.ends_with(separator)) return std::nullopt;
    if (std::from_chars(name.data() + stem.size(), name.data() + name.size(), number).ec != std::errc()) {
        return std::nullopt;
    }
    name = stem.substr(0, stem.size() - separator.size());
    return number;
}

bool is_invisible(int32_t character) {
    const utf8proc_category_t category = utf8proc_category(character);
    // XML has no way to write U+FFFE and U+FFFF.
    return category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_ZL ||
           category == UTF8PROC_CATEGORY_ZP || character == 0xFFFE || character == 0xFFFF;
}

}  // namespace

NameParts parse_name(std::string_view name) {
    // ggml names a tensor after the one that it is made from: "Qcur-3 (view) (cont)".
    name = name.substr(0, name.starts_with('(') ? 0 : name.find(" ("));

    NameParts parts;
    for (const std::string_view suffix : {".weight", ".bias"}) {
        if (!name.ends_with(suffix)) continue;
        name.remove_suffix(suffix.size());
        parts.role = Role::weights;
    }
    for (size_t dot = name.find('.'); dot != std::string_view::npos; dot = name.find('.', dot + 1)) {
        std::string_view stack = name.substr(0, dot);
        if (const auto layer = take_number(stack, ".")) return {parts.role, layer, stack, name.substr(dot + 1)};
    }
    if (take_number(name, "node_") || take_number(name, "leaf_")) return parts;

    for (const std::string_view separator : {"_l", "-", "."}) {
        if (!parts.layer) parts.layer = take_number(name, separator);
    }
    if (name.starts_with("cache_") || (parts.layer && (name == "keys" || name == "values"))) parts.role = Role::cache;
    parts.family = name;
    return parts;
}

std::string printable(std::string_view text) {
    std::string shown;
    while (!text.empty()) {
        int32_t character = 0;
        const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
        const auto decoded = utf8proc_iterate(bytes, static_cast<utf8proc_ssize_t>(text.size()), &character);
        const size_t length = decoded > 0 ? decoded : 1;
        if (decoded > 0 && !is_invisible(character)) {
            shown += text.substr(0, length);
        } else {
            shown += length == 1 ? format("\\x{:02x}", bytes[0]) : format("\\u{:04x}", character);
        }
        text.remove_prefix(length);
    }
    return shown;
}

}  // namespace tenon::memmap
