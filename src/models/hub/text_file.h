#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>

namespace tenon::models {

// Readers for files as people save them. Errors name the file. The path may be a pipe; "-" is standard input.

/// The bytes as they are.
std::string read_file(const std::string& path);

enum class LineEnds { keep, to_newline };

/// The text in UTF-8, without a byte-order mark. UTF-16 and UTF-32 need theirs. An archive, a document, a model
/// and anything else with a zero byte is refused.
std::string read_text_file(const std::string& path, LineEnds line_ends = LineEnds::keep);

/// A JSON object. Python's NaN and Infinity are read as strings. A syntax error is reported with its line and column.
nlohmann::json read_json_file(const std::string& path);

}  // namespace tenon::models
