#include "cli/advice.h"
#include "cli/conversion.h"
#include "cli/launch/process.h"
#include "cli/model_argument.h"
#include "models/convert/recipe.h"

namespace tenon::cli {
namespace {

class Convert : public Command {
public:
    void declare(Options& options) override {
        options.text("MODEL", "", model_, model_help, Options::required);
        options.text("-o,--output", "FILE", output_, "The GGUF file to write", Options::required);
        options.text("--type", "TYPE", type_,
                     (models::recipe_names() + " (default: the model's own precision)").c_str());
        declare_threads(options, threads_);
    }

    void run() override {
        ProgressLine line;
        const models::ConvertOptions options = conversion_options(type_, threads_, line);
        catch_interrupts();
        const models::Converted result = convert(options);
        if (result.requantised) note("The source was already quantised; converting the original would lose less.");
        note(tenon::format("Wrote {}: {} tensors{}{}, {} bytes", output_, result.tensors,
                           result.type.empty() ? "" : " as ", result.type, Grouped{result.bytes}));
    }

private:
    models::Converted convert(const models::ConvertOptions& options) const {
        models::LocatedModel located;
        try {
            located = locate(model_);
            return models::convert(located, output_, options);
        } catch (const models::Unsupported& error) {
            fail_with_advice(
                error, model_,
                tenon::format("tenon exec --install llama-quantize --allow-requantize {} {} {}",
                              shell_word(located.path), shell_word(output_), type_.empty() ? "copy" : type_));
        }
    }

    std::string model_;
    std::string output_;
    std::string type_;
    int64_t threads_ = 0;
};

const Registration registration("convert", "Write a model as a GGUF file, quantised or not",
                                "  tenon convert HuggingFaceTB/SmolLM2-135M-Instruct -o smol.gguf --type q4_k_m\n"
                                "  tenon convert ./my-model -o model-f16.gguf --type f16\n"
                                "  tenon convert model-f16.gguf -o model-q8_0.gguf --type q8_0\n",
                                make<Convert>);

}  // namespace
}  // namespace tenon::cli
