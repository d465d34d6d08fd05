#pragma once

#include <cstdint>
#include <string>

namespace tenon::testing {

/// By default, that of Llama-3.2-1B.
struct LlamaShape {
    uint32_t layers = 16;
    uint32_t width = 2048;
    uint32_t heads = 32;
    uint32_t kv_heads = 8;
    uint32_t feed_forward = 8192;
    uint32_t vocabulary = 128256;
};

/// A llama model with random Q8_0 weights. Speed depends on shapes alone, so it stands in for a download.
void write_random_model(const std::string& path, const LlamaShape& shape);

}  // namespace tenon::testing
