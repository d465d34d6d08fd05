#pragma once

#include <cstdint>

#include "gguf/header.h"
#include "gguf/input.h"

// Time and memory are linear in the bytes read: no count in a file is trusted before the bytes it promises are there.
// Errors name the input, the cause, and what to do.
namespace tenon::gguf {

inline constexpr uint64_t max_entries = uint64_t{1} << 20;
inline constexpr uint64_t max_tensors = uint64_t{1} << 24;
/// Of a string in bytes, and of an array in elements.
inline constexpr uint64_t max_length = uint64_t{1} << 30;

/// Leaves `input` at the start of the data section, which need not be present.
Header read_header(Input& input, size_t max_tensor_name = usual_max_tensor_name);

/// Fails, naming the first incomplete tensor, unless all tensor data follows. The last padding may be absent.
void require_all_data(const Input& input, const Header& header);

/// Fills `header.data_bytes()` bytes with the data section.
void read_data(Input& input, const Header& header, void* destination);

}  // namespace tenon::gguf
