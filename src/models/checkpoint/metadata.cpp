#include "models/checkpoint/metadata.h"

#include <cmath>

#include "base/error.h"

namespace tenon::models {

std::optional<double> Metadata::number(const char* key) const {
    const int64_t id = find(key);
    if (id < 0) return {};
    const gguf_type type = gguf_get_kv_type(gguf_, id);
    require(type != GGUF_TYPE_ARRAY, "{} is a list, and only one value for all layers is supported", full_name(key));
    require(type != GGUF_TYPE_STRING, "{} is text, not a number", full_name(key));
    const double value =
        visit_scalar(type, gguf_get_val_data(gguf_, id), 0, [](auto stored) { return static_cast<double>(stored); });
    require(std::isfinite(value), "{} is {}", full_name(key), value);
    return value;
}

int64_t Metadata::count(const char* key, std::optional<int64_t> fallback, int64_t least) const {
    const std::optional<double> value = number(key);
    if (!value) {
        if (!fallback) fail("the key {} is missing", full_name(key));
        return *fallback;
    }
    require(*value >= static_cast<double>(least) && *value <= INT32_MAX && *value == std::floor(*value),
            "{} is {}, not a whole number from {} to {}", full_name(key), *value, least, INT32_MAX);
    return static_cast<int64_t>(*value);
}

std::optional<std::string> Metadata::text(const char* key) const {
    const int64_t id = find(key);
    if (id < 0) return {};
    require(gguf_get_kv_type(gguf_, id) == GGUF_TYPE_STRING, "{} is not text", full_name(key));
    return gguf_get_val_str(gguf_, id);
}

std::optional<std::vector<bool>> Metadata::flags(const char* key) const {
    const int64_t id = find(key);
    if (id < 0) return {};
    require(gguf_get_kv_type(gguf_, id) == GGUF_TYPE_ARRAY && gguf_get_arr_type(gguf_, id) == GGUF_TYPE_BOOL,
            "{} is not a list of booleans", full_name(key));
    const auto* first = static_cast<const uint8_t*>(gguf_get_arr_data(gguf_, id));
    return std::vector<bool>(first, first + gguf_get_arr_n(gguf_, id));
}

}  // namespace tenon::models
