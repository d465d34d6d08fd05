#include "models/session_options.h"

#include <algorithm>

#include "base/error.h"
#include "base/thread_pool.h"

namespace tenon::models {
namespace {

constexpr ggml_type cache_types[] = {GGML_TYPE_F32,  GGML_TYPE_F16,    GGML_TYPE_BF16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0,
                                     GGML_TYPE_Q4_1, GGML_TYPE_IQ4_NL, GGML_TYPE_Q5_0, GGML_TYPE_Q5_1};

}  // namespace

SessionOptions resolve(SessionOptions options, const Hyperparameters& model) {
    require(options.context >= 0 && options.context <= INT32_MAX, "a context of {} tokens is out of range",
            options.context);
    require(options.batch > 0, "a batch of {} tokens is out of range", options.batch);
    for (const ggml_type type : {options.key_type, options.value_type}) {
        require(model.head_size % ggml_blck_size(type) == 0,
                "a {} cache holds blocks of {} values, and this model's heads have {}", ggml_type_name(type),
                ggml_blck_size(type), model.head_size);
    }
    require(options.flash_attention || !ggml_is_quantized(options.value_type),
            "a cache of {} values needs flash attention", ggml_type_name(options.value_type));
    if (options.context == 0) options.context = model.context;
    if (options.threads <= 0) options.threads = default_threads();
    options.batch = std::min(options.batch, options.context);
    require(options.drafted >= 0, "{} drafted tokens are out of range", options.drafted);
    options.drafted = std::min(options.drafted, options.batch - 1);
    // Far beyond any memory, and low enough that the mask's size cannot overflow.
    require(options.batch * options.context <= int64_t{1} << 50, "a batch of {} tokens is too large", options.batch);
    require(options.context * model.kv_size() <= (int64_t{1} << 55) / model.layers,
            "a context of {} tokens is too large for this model's cache to be addressed", options.context);
    return options;
}

std::vector<std::string> cache_type_names() {
    std::vector<std::string> names;
    for (const ggml_type type : cache_types) names.emplace_back(ggml_type_name(type));
    return names;
}

ggml_type find_cache_type(std::string_view name) {
    std::string known;
    for (const ggml_type type : cache_types) {
        if (name == ggml_type_name(type)) return type;
        known += tenon::format("{}{}", known.empty() ? "" : ", ", ggml_type_name(type));
    }
    fail("unknown cache type '{}'; the types are {}", name, known);
}

}  // namespace tenon::models
