#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/file_kind.h"
#include "base/quoted.h"

// Says why a file cannot be read, and what to do about it. Each result continues a sentence that the file's name
// begins.
namespace tenon::gguf {

/// What a file without GGUF's magic number really is, from its first `identifying_bytes`.
std::string identify(std::string_view start);

/// What is wrong with a version that is not read.
std::string explain_version(uint32_t version);

/// What is wrong with a type number that is not in the type table.
std::string explain_tensor_type(std::string_view tensor, uint32_t id);

}  // namespace tenon::gguf
