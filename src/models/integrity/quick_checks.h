#pragma once

#include <string>

#include "models/checkpoint/checkpoint.h"

// What can be told about a model without reading its weights.
namespace tenon::models {

/// Throws, saying what it is, for a GGUF file that only accompanies a model: an adapter, a projector or the like.
void refuse_companion(const gguf_context* metadata, const std::string& path);

/// The same, and for a file without tensors.
void require_weights(const Checkpoint& checkpoint, const std::string& path);

/// Like `open_checkpoint`, but leaves a GGUF file's data unmapped, and looks for the cause of a folder's failure.
Checkpoint read_checkpoint(const std::string& path);

/// Gives every tensor its bytes. Throws if a file is cut short, or shows the marks of a failed download.
void map_whole(Checkpoint& checkpoint);

/// Logs a warning where `map_whole` would throw, for those who need only the header.
void warn_unless_whole(Checkpoint& checkpoint);

}  // namespace tenon::models
