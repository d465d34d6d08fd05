#pragma once

#include "base/error.h"

namespace tenon::models {

/// A model that is sound, and that Tenon's own model code does not implement. Another program may.
class Unsupported : public Error {
public:
    enum class Form { gguf, folder, speech };

    Unsupported(Form model_form, const std::string& message) : Error(message), form(model_form) {}

    /// The same, with a file's name before the message.
    Unsupported in(const std::string& path) const { return {form, tenon::format("{}: {}", path, what())}; }

    Form form;
};

template <Unsupported::Form ModelForm, class... Args>
void require_supported(bool condition, Pattern<Args...> pattern, const Args&... args) {
    if (!condition) throw Unsupported(ModelForm, tenon::format(pattern, args...));
}

}  // namespace tenon::models
