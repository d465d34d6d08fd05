#pragma once

#include <span>
#include <string>

// What a file's name, and what lies beside it, tell about why it cannot be used.
namespace tenon {

/// Throws, with the cause and what to do, unless the path leads to a regular file that may be read.
void require_readable_file(const std::string& path);

/// Adds to a complaint about a file what an unfinished download or a file cut in pieces would explain.
std::string with_clues(std::string complaint, const std::string& path);

/// "a, b, c", or the first few of many.
std::string list_some(std::span<const std::string> names);

}  // namespace tenon
