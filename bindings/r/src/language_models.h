#pragma once

#include <optional>

#include "r_values.h"

namespace tenon::models {
class Model;
}

namespace tenon::r {

struct LanguageModel : Object {
    static constexpr Kind kind{"tenon_model", "a model"};

    std::shared_ptr<const models::Model> model;
};

/// Downloads and converts if need be, and gives the path of a GGUF file.
std::string find_model(const char* name, const char* type);

std::shared_ptr<LanguageModel> load_model(const char* path, const char* device);
Value describe_model(LanguageModel& loaded);

std::string continue_text(LanguageModel& loaded, const char* prompt, int limit, float temperature, int top_k,
                          float top_p, float min_p, size_t seed, bool stream);

}  // namespace tenon::r
