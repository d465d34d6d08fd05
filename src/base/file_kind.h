#pragma once

#include <optional>
#include <string>
#include <string_view>

// Tells from its first bytes what a file is, when it is not what was expected.
namespace tenon {

/// How many leading bytes are looked at.
inline constexpr size_t identifying_bytes = 512;

struct FileKind {
    std::string what;    ///< completes "it is": "a web page"
    std::string advice;  ///< sentences for someone who wanted a model
};

/// A format that is not text.
std::optional<FileKind> recognise_binary(std::string_view start);

/// Text that stands in the place of a download: a pointer, a shortcut, a web page or a server's answer.
std::optional<FileKind> recognise_stand_in(std::string_view start);

/// Either of those, any other text, an empty file, or zeros.
std::optional<FileKind> recognise(std::string_view start);

}  // namespace tenon
