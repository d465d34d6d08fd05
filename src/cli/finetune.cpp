#include <chrono>
#include <filesystem>

#include "cli/conversion.h"
#include "cli/finetuning_flags.h"
#include "cli/model_argument.h"
#include "cli/recording.h"

namespace tenon::cli {
namespace {

using namespace models;
using Clock = std::chrono::steady_clock;

int64_t targets_in(std::span<const Example> examples) {
    int64_t count = 0;
    for (const Example& example : examples) count += example.length() + 1 - example.first_target;
    return count;
}

class Finetune : public Command {
public:
    void declare(Options& options) override {
        options.text("MODEL", "", model_, model_help, Options::required);
        options.text("DATA", "", data_, R"(Plain text, or JSON Lines of {"prompt": ..., "completion": ...})",
                     Options::required);
        options.text("-o,--output", "FILE", output_, "The adapter to write, as GGUF", Options::required);
        options.integer("-c,--ctx-size", tokens_, 1, INT32_MAX,
                        "Tokens in a step, which takes as many examples as fit (default: 512)");
        options.integer("--epochs", options_.epochs, 1, 10000, "Passes over the data (default: 3)");
        options.integer("--steps", options_.steps, 0, INT32_MAX, "Take this many steps, however many epochs that is");
        options.real("--lr,--learning-rate", options_.rate, 0, 1e30F, "AdamW's rate at the start (default: 0.0002)");
        options.choice("--schedule", schedule_, {"linear", "constant"}, "How the rate goes on (default: linear, to 0)");
        options.real("--weight-decay", options_.weight_decay, 0, 1, "AdamW's weight decay (default: 0)");
        flags_.declare(options);
        options.real("--alpha", options_.adapter.alpha, 1e-3F, 1e6,
                     "The adapter is scaled by alpha / rank (default: 16)");
        options.real("--held-out", options_.held_out, 0, 0.9F,
                     "Share of the examples that is only measured (default: 0.05)");
        options.integer("-s,--seed", seed_, 0, INT32_MAX, "Seed for the first adapter and the order (default: 0)");
        options.flag("--no-shuffle", keeps_order_, "Take the examples in order, and hold out the last");
        options.integer("--checkpoint-every", checkpoint_period_, 1, INT32_MAX,
                        "Steps between checkpoints (default: 20)");
        declare_threads(options, threads_);
        options.text("--type", "TYPE", type_, "Convert a folder or hub model as tenon run does");
        recording_.declare(options);
    }

    void run() override {
        ProgressLine line;
        const ConvertOptions conversion = conversion_options(type_, threads_, line);
        catch_interrupts();
        ModelFile file(runnable_gguf(locate(model_), conversion));
        std::vector<std::string> inputs = file.checkpoint.sources;
        inputs.push_back(data_);
        for (const std::string& path : {output_, checkpoint_path(), plot_path()}) refuse_overwrite(path, inputs);
        AtomicFile adapter(output_);
        recording_.start(inputs);

        flags_.apply(options_, tokens_, file.hyperparameters);
        options_.step.threads = static_cast<int>(threads_);
        options_.rate_falls = schedule_ == "linear";
        options_.shuffles = !keeps_order_;
        options_.seed = seed_;
        Tokenizer tokenizer = file.read_tokenizer();
        std::vector<Example> examples = read_examples(data_, tokenizer, options_.step.tokens);
        const Model model(std::move(file), {}, std::move(tokenizer));
        Finetuning training(model, std::move(examples), options_);
        introduce(training);
        resume(training);
        try {
            if (!train(training)) return;
        } catch (const Diverged& error) {
            fail("{}. Try a lower --lr{}", error.what(),
                 saved_steps_ == 0
                     ? "."
                     : tenon::format(": that goes on from step {}, which {} holds.", saved_steps_, checkpoint_path()));
        }
        training.write_adapter(adapter);
        write_plot(training);
        std::filesystem::remove(checkpoint_path());
        note(tenon::format("Wrote {}, for llama.cpp's --lora, and a plot of the loss in {}", output_, plot_path()));
    }

private:
    std::string checkpoint_path() const { return output_ + ".checkpoint"; }
    std::string plot_path() const { return output_ + ".svg"; }

    static void introduce(const Finetuning& training) {
        note(tenon::format("{}\n{} examples with {} tokens to learn, and {} held out; {} steps",
                           memory_table(training.memory()), Grouped{training.training_examples().size()},
                           Grouped{static_cast<uint64_t>(targets_in(training.training_examples()))},
                           Grouped{training.held_out_examples().size()}, training.total_steps()));
    }

    void resume(Finetuning& training) {
        if (!std::filesystem::exists(checkpoint_path())) return;
        try {
            training.resume(checkpoint_path());
        } catch (const Error& error) {
            fail("cannot go on from {}: {}. Delete it to start afresh, or give another -o.", checkpoint_path(),
                 error.what());
        }
        saved_steps_ = training.history().steps();
        note(tenon::format("Going on from step {}, which {} holds", saved_steps_, checkpoint_path()));
    }

    /// Returns false if it was interrupted.
    bool train(Finetuning& training) {
        const History& history = training.history();
        // Measuring then takes less than a tenth of the time.
        const int64_t measuring_period = std::max<int64_t>(10, 4 * training.held_out_batches());
        const auto measure_if_due = [&] {
            const bool due = history.steps() % measuring_period == 0 || history.steps() >= training.total_steps();
            if (!due || training.held_out_batches() == 0 ||
                std::ranges::count(history.held_out_steps, history.steps()) > 0)
                return;
            training.measure_held_out();
            print(tenon::format("step {}/{}  held-out loss {:.4f}\n", history.steps(), training.total_steps(),
                                history.held_out.back()));
        };
        measure_if_due();
        const Clock::time_point start = Clock::now();
        for (int64_t taken = 1; history.steps() < training.total_steps(); ++taken) {
            training.take_step();
            const int64_t left = training.total_steps() - history.steps();
            const double pace =
                std::chrono::duration<double>(Clock::now() - start).count() / static_cast<double>(taken);
            const auto seconds = static_cast<int64_t>(pace * static_cast<double>(left));
            print(tenon::format("step {}/{}  loss {:.4f}  {:.2f} s a step, {}:{:02}:{:02} left\n", history.steps(),
                                training.total_steps(), history.training.back(), pace, seconds / 3600,
                                seconds / 60 % 60, seconds % 60));
            measure_if_due();
            if (left == 0) break;
            const bool stops = interrupted();
            if (stops || history.steps() % checkpoint_period_ == 0) save(training);
            if (!stops) continue;
            note(tenon::format("Stopped. The same command goes on from step {}.", saved_steps_));
            return false;
        }
        return true;
    }

    void save(const Finetuning& training) {
        training.save(checkpoint_path());
        saved_steps_ = training.history().steps();
        write_plot(training);
    }

    void write_plot(const Finetuning& training) const {
        AtomicFile file(plot_path());
        file.write(plot(training.history()));
        file.commit();
    }

    std::string model_;
    std::string data_;
    std::string output_;
    std::string type_;
    std::string schedule_ = "linear";
    int64_t tokens_ = 0;
    int64_t seed_ = 0;
    int64_t threads_ = 0;
    int64_t checkpoint_period_ = 20;
    bool keeps_order_ = false;
    FinetuningOptions options_;
    FinetuningFlags flags_;
    Recording recording_;
    int64_t saved_steps_ = 0;
};

const Registration registration(
    "finetune", "Train a LoRA adapter for a model, quantised or not",
    "  tenon finetune model-q4_k_m.gguf facts.jsonl -o adapter.gguf\n"
    "  tenon finetune HuggingFaceTB/SmolLM2-135M-Instruct notes.txt -o adapter.gguf -c 1024\n",
    make<Finetune>);

}  // namespace
}  // namespace tenon::cli
