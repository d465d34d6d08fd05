#pragma once

#include <gguf.h>

#include <optional>
#include <string>
#include <vector>

namespace tenon::models {

/// Reads GGUF keys that share a prefix. Writers differ in the width they give a number, so any width is accepted.
/// A value of the wrong kind throws an Error that names the key.
class Metadata {
public:
    explicit Metadata(const gguf_context* gguf, std::string prefix = "") : gguf_(gguf), prefix_(std::move(prefix)) {}

    /// The keys that begin with the file's general.architecture.
    static Metadata of_architecture(const gguf_context* gguf) {
        return Metadata(gguf, Metadata(gguf).text("general.architecture").value_or("") + ".");
    }

    std::string full_name(const char* key) const { return prefix_ + key; }

    /// A finite number; a boolean reads as 0 or 1.
    std::optional<double> number(const char* key) const;
    /// A whole number from `least` to 2^31 - 1. Without a fallback the key is required.
    int64_t count(const char* key, std::optional<int64_t> fallback = {}, int64_t least = 1) const;
    std::optional<std::string> text(const char* key) const;
    std::optional<std::vector<bool>> flags(const char* key) const;

private:
    int64_t find(const char* key) const { return gguf_find_key(gguf_, full_name(key).c_str()); }

    const gguf_context* gguf_;
    std::string prefix_;
};

/// Calls `visit` with element `index` of GGUF data of any type but string and array, as its own C++ type.
template <class Visitor>
auto visit_scalar(gguf_type type, const void* data, size_t index, Visitor visit) {
    switch (type) {
        case GGUF_TYPE_UINT8: return visit(static_cast<const uint8_t*>(data)[index]);
        case GGUF_TYPE_INT8: return visit(static_cast<const int8_t*>(data)[index]);
        case GGUF_TYPE_UINT16: return visit(static_cast<const uint16_t*>(data)[index]);
        case GGUF_TYPE_INT16: return visit(static_cast<const int16_t*>(data)[index]);
        case GGUF_TYPE_UINT32: return visit(static_cast<const uint32_t*>(data)[index]);
        case GGUF_TYPE_INT32: return visit(static_cast<const int32_t*>(data)[index]);
        case GGUF_TYPE_UINT64: return visit(static_cast<const uint64_t*>(data)[index]);
        case GGUF_TYPE_INT64: return visit(static_cast<const int64_t*>(data)[index]);
        case GGUF_TYPE_FLOAT32: return visit(static_cast<const float*>(data)[index]);
        case GGUF_TYPE_FLOAT64: return visit(static_cast<const double*>(data)[index]);
        default: return visit(static_cast<const uint8_t*>(data)[index] != 0);
    }
}

}  // namespace tenon::models
