#pragma once

#include <optional>

#include "models/model.h"
#include "r_values.h"

namespace tenon::r {

struct LanguageModel : Object {
    static constexpr Kind kind{"tenon_model", "a model"};

    LanguageModel(const char* path, const char* device) : model(path, device) {}

    models::Model model;
};

/// Downloads and converts if need be, and gives the path of a GGUF file.
std::string find_model(const char* name, const char* type);

std::shared_ptr<LanguageModel> load_model(const char* path, const char* device);
Value describe_model(LanguageModel& loaded);

std::string continue_text(LanguageModel& loaded, const char* prompt, int limit, float temperature, int top_k,
                          float top_p, float min_p, size_t seed, bool stream);

/// The context that was planned, and for each device a record of its bytes. With a budget, the context is the largest
/// that fits in it.
Value plan_model(const char* path, const char* device, std::optional<int> context, int batch, const char* cache_type,
                 bool flash_attention, std::optional<size_t> budget);

}  // namespace tenon::r
