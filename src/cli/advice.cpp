#include "cli/advice.h"

#include "base/folders.h"
#include "cli/launch/process.h"
#include "models/hub/alternatives.h"
#include "models/hub/selection.h"

namespace tenon::cli {

void fail_with_advice(const models::Unsupported& error, const std::string& model, const std::string& for_gguf) {
    using Form = models::Unsupported::Form;
    const std::string word = shell_word(model);
    require(error.form != Form::speech, "{}. It turns speech into text: tenon transcribe -m {} AUDIO", error.what(),
            word);
    require(error.form != Form::gguf, "{}. llama.cpp knows more models: {}", error.what(),
            for_gguf.empty() ? "tenon chat " + word : for_gguf);

    require(
        !is_folder(model) && models::parse_model_name(model),
        "{}. llama.cpp knows more models, and its source has a converter: python convert_hf_to_gguf.py {} --outfile "
        "model.gguf && tenon chat model.gguf",
        error.what(), word);
    const std::string other = models::find_gguf_on_hub(model);
    require(other.empty(), "{}. llama.cpp knows more models, and the hub has this one as GGUF: tenon chat {}",
            error.what(), shell_word(other));
    fail(
        "{}. llama.cpp knows more models, as GGUF. Choose one at "
        "https://huggingface.co/models?library=gguf&other=base_model:quantized:{} and run: tenon chat OWNER/NAME",
        error.what(), model);
}

}  // namespace tenon::cli
