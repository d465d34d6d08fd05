#include <sys/random.h>

#include <algorithm>
#include <chrono>

#include "base/atomic_file.h"
#include "base/quoted.h"
#include "cli/advice.h"
#include "cli/conversion.h"
#include "cli/launch/process.h"
#include "cli/model_argument.h"
#include "cli/prompt_file.h"
#include "cli/recording.h"
#include "cli/session_flags.h"
#include "models/generate.h"
#include "models/integrity/source_watch.h"
#include "models/memory/plan.h"

namespace tenon::cli {
namespace {

using Clock = std::chrono::steady_clock;
using namespace models;

/// What the default context leaves for a continuation of unstated length.
constexpr int64_t usual_room = 4096;

double seconds_since(Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
}

std::string rate(const char* phase, int64_t tokens, double seconds) {
    return tenon::format("{}: {} token{} in {:.3f} s, {:.1f} tokens/s", phase, tokens, tokens == 1 ? "" : "s", seconds,
                         static_cast<double>(tokens) / seconds);
}

std::string describe_memory(const MemoryUse& use) {
    std::string text;
    for (const DeviceMemory& memory : use.devices) {
        text += tenon::format("memory: {}: {} bytes", memory.device, Grouped{memory.total()});
        for (const MemoryKind& kind : memory_kinds) {
            if (memory.*kind.bytes != 0) text += tenon::format("; {} {}", kind.label, Grouped{memory.*kind.bytes});
        }
        text += '\n';
    }
    return text;
}

/// Returns the threads that fit.
int check_memory(const ModelFile& file, const Placement& placement, const SessionOptions& options) try {
    return require_memory(file, placement, options);
} catch (const OutOfMemory& error) {
    fail("{}. See tenon plan, or pass --no-memory-check to try anyway", error.what());
}

uint32_t random_seed() {
    uint32_t seed = 0;
    require(getentropy(&seed, sizeof seed) == 0, "the system gives no random numbers; pass --seed");
    return seed;
}

/// Streams to stdout. When it ends, it ends an unfinished line on stderr, so that stdout holds only the text.
class TextStream {
public:
    ~TextStream() {
        if (mid_line_) note("");
    }

    void write(std::string_view text) {
        print_generated(text);
        if (!text.empty()) mid_line_ = text.back() != '\n';
    }

private:
    bool mid_line_ = false;
};

/// A small model that guesses for the large one.
struct DraftModel {
    DraftModel(ModelFile file, Tokenizer tokenizer, const SessionOptions& options)
        : model(std::move(file), Placement{}, std::move(tokenizer)), session(model, options) {}

    const Model model;
    Session session;
};

class Run : public Command {
public:
    void declare(Options& options) override {
        options.text(model_flag, "MODEL", model_, tenon::format("{} (default: {})", model_help, default_model).c_str());
        options.text("-p,--prompt", "TEXT", prompt_, "The text to continue; special tokens in it are parsed");
        options.text("-f,--file", "FILE", prompt_file_, "Read the prompt from a file, or from stdin with -");
        options.integer("-n,--n-predict,--predict", limit_, -1, INT32_MAX,
                        "Tokens to generate (default: -1, until the text ends)");
        options.integer("-c,--ctx-size", context_, 0, INT32_MAX,
                        "Context in tokens; 0 for the model's own (default: the prompt plus -n, or plus 4096)");
        session_flags_.declare(options);
        options.text("-md,--draft,--model-draft", "MODEL", draft_model_,
                     "A small model of the same family, to guess tokens; the text stays the same");
        declare_threads(options, threads_);
        options.real("--temp,--temperature", sampling_.temperature, 0, 1e6, "Temperature; 0 is greedy (default: 0.8)");
        options.integer("--top-k", sampling_.top_k, 0, INT32_MAX,
                        "Keep the N likeliest tokens; 0 keeps all (default: 40)");
        options.real("--top-p", sampling_.top_p, 0, 1, "Keep the likeliest tokens that add up to X (default: 0.95)");
        options.real("--min-p", sampling_.min_p, 0, 1,
                     "Keep tokens at least X times as likely as the best (default: 0.05)");
        options.integer("-s,--seed", seed_, -1, INT64_MAX, "Seed for sampling (default: -1, a random one)");
        options.flag("--ignore-eos", ignore_eos_, "Never choose a token that ends the text");
        options.flag("--no-memory-check", skip_memory_check_, "Load the model even if it seems not to fit");
        options.text(
            "--type", "TYPE", type_,
            "Convert a folder or hub model as tenon convert does (default: its own precision; q8_0 from the hub)");
        options.text("--save-logits", "FILE", logits_file_, "Write the last prompt token's logits as raw float32");
        recording_.declare(options);
    }

    JobRole job_role() const override { return JobRole::computes; }

    void run() override {
        advising(model_, [&] { load_and_continue(); });
    }

private:
    void load_and_continue() {
        ProgressLine line;
        const ConvertOptions conversion = conversion_options(type_, threads_, line);
        // Whatever can fail quickly does so before a download.
        const std::string prompt = read_prompt();
        Placement placement = session_flags_.placement();
        std::optional<AtomicFile> logits_file;
        const std::string prompt_source = prompt_file_ == "-" ? "/dev/stdin" : prompt_file_.value_or("");
        if (logits_file_) {
            refuse_overwrite(*logits_file_, {prompt_source});
            logits_file.emplace(*logits_file_);
        }
        recording_.start({prompt_source, model_, draft_model_.value_or("")});

        catch_interrupts();
        const LocatedModel located = locate(model_);
        const std::string path = runnable_gguf(located, conversion);
        std::optional<ModelFile> draft_file;
        if (draft_model_) {
            const LocatedModel small = locate(*draft_model_);
            if (logits_file_) refuse_overwrite(*logits_file_, folder_sources(small.path));
            draft_file.emplace(runnable_gguf(small, conversion));
        }
        const auto load_start = Clock::now();
        ModelFile file(path);
        const SourceWatch watch(file.checkpoint.sources);
        if (logits_file_) {
            refuse_overwrite(*logits_file_, file.checkpoint.sources);
            refuse_overwrite(*logits_file_, folder_sources(located.path));
            if (draft_file) refuse_overwrite(*logits_file_, draft_file->checkpoint.sources);
        }
        Tokenizer tokenizer = file.read_tokenizer();
        const std::vector<Token> tokens = encode_prompt(tokenizer, prompt);
        SessionOptions options = session_options(file.hyperparameters, std::ssize(tokens));
        session_flags_.fit(placement, file, options);
        if (!skip_memory_check_) options.threads = check_memory(file, placement, options);
        const Model model(std::move(file), placement, std::move(tokenizer), show_upload(line));
        if (options.context > model.hyperparameters().context) {
            note(tenon::format("The model was trained for a context of {} tokens; beyond that its text may be poor.",
                               model.hyperparameters().context));
        }
        Session session(model, options);
        const std::unique_ptr<DraftModel> small =
            draft_file ? load_draft(std::move(*draft_file), session, options) : nullptr;
        std::string timings = tenon::format("load: {:.3f} s\n", seconds_since(load_start));

        const auto prompt_start = Clock::now();
        const std::span<const float> logits = session.evaluate(tokens);
        timings += rate("prompt", std::ssize(tokens), seconds_since(prompt_start));
        watch.require_unchanged();
        if (logits_file) {
            logits_file->write(logits.data(), logits.size_bytes());
            logits_file->commit();
        }
        continue_text(session, small ? &small->session : nullptr, timings);
        watch.require_unchanged();
        note(describe_memory(session.memory()) + timings);
    }

    std::string read_prompt() const {
        if (prompt_ && prompt_file_) throw UsageError("give the prompt with -p or with -f, not both");
        if (prompt_file_) return read_prompt_file(*prompt_file_);
        if (!prompt_) throw UsageError("give a prompt with -p TEXT or -f FILE");
        return *prompt_;
    }

    SessionOptions session_options(const Hyperparameters& model, int64_t prompt_tokens) const {
        SessionOptions options = session_flags_.session_options();
        options.context = context_ > 0 ? context_ : model.context;
        if (context_ < 0) options.context = std::min(model.context, prompt_tokens + (limit_ < 0 ? usual_room : limit_));
        require(prompt_tokens <= options.context, "the prompt has {} tokens, more than the context of {}; shorten it{}",
                prompt_tokens, options.context, prompt_tokens <= model.context ? " or raise -c" : "");
        options.threads = static_cast<int>(threads_);
        options.cancelled = interrupted;
        return options;
    }

    std::unique_ptr<DraftModel> load_draft(ModelFile file, const Session& large, const SessionOptions& options) const {
        require(large.most_drafted() > 0,
                "--draft needs the model on the CPU (-ngl 0), and --draft-max and -b above 0 and 1");
        Tokenizer tokenizer = file.read_tokenizer();
        require_same_tokens(large.model().tokenizer(), tokenizer, *draft_model_);
        if (!skip_memory_check_) check_memory(file, Placement{}, options);
        return std::make_unique<DraftModel>(std::move(file), std::move(tokenizer), options);
    }

    SamplerOptions sampler_options(const Tokenizer& tokenizer) const {
        SamplerOptions options = sampling_;
        options.seed = seed_ < 0 ? random_seed() : static_cast<uint64_t>(seed_);
        for (Token token = 0; ignore_eos_ && token < std::ssize(tokenizer); ++token) {
            if (tokenizer.ends_generation(token)) options.banned.push_back(token);
        }
        return options;
    }

    void continue_text(Session& session, Session* small, std::string& timings) const {
        const SamplerOptions sampling = sampler_options(session.model().tokenizer());
        Sampler sampler(sampling);
        const int64_t prompt_tokens = session.position();
        const auto start = Clock::now();
        Drafter drafter(small);
        Generation result;
        bool is_blank = true;
        try {
            TextStream stream;
            const auto write = [&](std::string_view text) {
                is_blank &= text.find_first_not_of(" \t\r\n") == std::string_view::npos;
                stream.write(text);
            };
            result = generate(session, sampler, limit_, write, &drafter);
        } catch (const Cancelled&) {
            // The timings so far are still worth having.
        }
        // The first token comes from the prompt's logits, so the rate counts the steps that followed it.
        const int64_t steps = session.position() - prompt_tokens;
        if (steps > 0) timings += "\n" + rate("decode", steps, seconds_since(start));
        if (result.drafted > 0)
            timings += tenon::format("\ndraft: {} of {} guessed tokens held", result.accepted, result.drafted);
        if (seed_ < 0 && sampling.temperature > 0 && limit_ != 0) timings += tenon::format("\nseed: {}", sampling.seed);
        if (result.stop == Generation::Stop::context_full) {
            note(tenon::format("Stopped: the context of {} tokens is full; -c sets its size.", session.context()));
        } else if (is_blank && result.stop == Generation::Stop::end_of_text) {
            note(
                tenon::format("The model ended the text at once. tenon run only continues a text, and a model made for "
                              "chat takes a question as complete. For an answer: {}",
                              chat_command()));
        } else if (is_blank && !result.tokens.empty()) {
            note("The model wrote only white space before -n stopped it.");
        }
    }

    std::string chat_command() const {
        std::string command = "tenon chat " + shell_word(model_);
        if (!type_.empty()) command += " --type " + type_;
        if (prompt_file_ && prompt_file_ != "-") command += " -f " + shell_word(*prompt_file_);
        const bool is_short = prompt_ && !prompt_->empty() && prompt_->size() <= 200 &&
                              escape_controls(*prompt_) == *prompt_ &&
                              prompt_->find_first_of("\n\\") == std::string::npos;
        return is_short ? command + " -p " + shell_word(*prompt_) : command;
    }

    std::string model_ = default_model;
    std::string type_;
    std::optional<std::string> draft_model_;
    std::optional<std::string> prompt_;
    std::optional<std::string> prompt_file_;
    std::optional<std::string> logits_file_;
    Recording recording_;
    int64_t limit_ = -1;
    int64_t context_ = -1;
    int64_t threads_ = 0;
    int64_t seed_ = -1;
    bool ignore_eos_ = false;
    bool skip_memory_check_ = false;
    SessionFlags session_flags_;
    SamplerOptions sampling_;
};

const Registration registration("run", "Continue a text with a language model",
                                "  tenon run -p \"The capital of France is\" -n 32\n"
                                "  tenon run -m model.gguf -f prompt.txt -n 200 --temp 0\n"
                                "  tenon run -m ./my-model --type f32 -p \"Hello\" -n 0 --save-logits logits.f32\n",
                                make<Run>);

}  // namespace
}  // namespace tenon::cli
