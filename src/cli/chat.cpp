// `tenon chat` and `tenon serve`, which are llama.cpp's own programs with the model and the memory seen to.

#include <unistd.h>

#include "base/folders.h"
#include "base/thread_pool.h"
#include "cli/advice.h"
#include "cli/conversion.h"
#include "cli/launch/input_relay.h"
#include "cli/launch/llama_memory.h"
#include "cli/launch/program_options.h"
#include "cli/launch/programs.h"
#include "cli/model_argument.h"
#include "models/checkpoint/metadata.h"
#include "models/integrity/quick_checks.h"

namespace tenon::cli {
namespace {

using namespace models;

class LlamaCommand : public Command {
public:
    explicit LlamaCommand(const char* program) : program_(program) {}

    void declare(Options& options) override {
        options.text(model_flag, "MODEL", model_, tenon::format("{}; the flag may be left out", model_help).c_str());
        options.text("-hff,--hf-file", "FILE", file_, "One GGUF file of that repository");
        options.text("--type", "TYPE", type_, "Convert a folder or hub model as tenon run does");
        program_options_.declare(options);
        options.others(tenon::format("MODEL [FLAGS OF {}]", program_), words_);
    }

    JobRole job_role() const override { return JobRole::launches; }

    void run() override {
        if (model_.empty()) {
            if (words_.empty() || words_[0].starts_with('-'))
                throw UsageError(tenon::format("name a model first, such as {}", default_model));
            model_ = words_[0];
            words_.erase(words_.begin());
        }
        if (!file_.empty()) model_ = model_.substr(0, model_.find(':')) + ":" + file_;
        ProgressLine line;
        const ConvertOptions conversion = conversion_options(type_, 0, line);
        catch_interrupts();
        const LocatedModel located = advising(model_, [&] { return locate(model_); });
        const std::string path = advising(model_, [&] { return runnable_gguf(located, conversion); });
        Checkpoint checkpoint = read_gguf_headers(path);
        require_weights(checkpoint, path);
        warn_unless_whole(checkpoint);

        program_options_.choose_gpu();
        const Program program = find_program(program_);
        PassedFlags flags(words_);
        // llama.cpp takes only the first part of a split model.
        flags.add_default({"-m"}, {checkpoint.sources[0]});
        fit_to_memory(flags, {checkpoint, located.kind == LocatedModel::Kind::folder, program_.ends_with("server"),
                              program.sees_gpu});
        flags.add_default({"-t", "--threads", "LLAMA_ARG_THREADS"}, {std::to_string(default_threads())});
        prepare(flags, checkpoint);
        program_options_.start_recording(checkpoint.sources);
        hand_job_to_program();
        become_on_tenon(flags.command(program.path));
    }

protected:
    virtual void prepare(PassedFlags& flags, const Checkpoint& checkpoint) = 0;

    std::string model_;

private:
    std::string program_;
    std::string file_;
    std::string type_;
    ProgramOptions program_options_;
    Words words_;
};

class Chat final : public LlamaCommand {
public:
    Chat() : LlamaCommand("llama-cli") {}

private:
    void prepare(PassedFlags& flags, const Checkpoint& /*checkpoint*/) override {
        if (isatty(STDOUT_FILENO) == 0 || isatty(STDIN_FILENO) == 0) flags.add_default({"--simple-io"});
        // At the end of its input, llama-cli prompts for ever.
        if (isatty(STDIN_FILENO) == 0) relay_input_and_end_with("/exit");
    }
};

class Serve final : public LlamaCommand {
public:
    Serve() : LlamaCommand("llama-server") {}

private:
    void prepare(PassedFlags& flags, const Checkpoint& checkpoint) override {
        flags.add_default({"--host", "LLAMA_ARG_HOST"}, {"127.0.0.1"});
        const std::string name = fs::exists(model_) ? fs::canonical(model_).filename().string() : model_;
        flags.add_default({"--alias", "-a", "LLAMA_ARG_ALIAS"}, {name});
        if (flags.has({"--rerank", "--reranking", "LLAMA_ARG_RERANKING"})) return;
        // Chat goes on working. OpenAI's API has one vector for each text, which a model that does not pool lacks.
        flags.add_default({"--embeddings", "--embedding", "LLAMA_ARG_EMBEDDINGS"});
        if (Metadata::of_architecture(checkpoint.metadata.get()).number("pooling_type").value_or(0) == 0)
            flags.add_default({"--pooling", "LLAMA_ARG_POOLING"}, {"mean"});
    }
};

const Registration chat("chat", "Talk with a language model, through llama.cpp",
                        "  tenon chat HuggingFaceTB/SmolLM2-135M-Instruct\n"
                        "  tenon chat model.gguf --temp 0.2 -sys \"Answer in French.\"\n"
                        "  echo \"Why is the sky blue?\" | tenon chat model.gguf\n",
                        make<Chat>);

const Registration serve("serve", "Give a language model OpenAI's API and a web page, through llama.cpp",
                         "  tenon serve HuggingFaceTB/SmolLM2-135M-Instruct\n"
                         "  tenon serve model.gguf --port 9000 -c 8192\n",
                         make<Serve>);

}  // namespace
}  // namespace tenon::cli
