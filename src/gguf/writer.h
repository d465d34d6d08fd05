#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "gguf/header.h"

namespace tenon::gguf {

/// Takes the next bytes of the file.
using Sink = std::function<void(const void* bytes, size_t count)>;

/// Gives all the bytes of the tensor with this index to the sink, in any number of pieces.
using TensorSource = std::function<void(int64_t index, const Sink& sink)>;

/// Writes the header and the padding after it. Returns how many bytes that was.
uint64_t write_header(const Header& header, const Sink& sink);

void write_data(const Header& header, const TensorSource& source, const Sink& sink);

}  // namespace tenon::gguf
