#include "models/memory/plan.h"

#include <algorithm>

#include "cli/advice.h"
#include "cli/conversion.h"
#include "cli/finetuning_flags.h"
#include "cli/model_argument.h"
#include "cli/rank_plan.h"
#include "cli/session_flags.h"
#include "models/integrity/quick_checks.h"

namespace tenon::cli {
namespace {

using namespace models;

struct Report {
    SessionOptions options;
    MemoryUse use;
    uint64_t budget = 0;
    std::optional<Fit> fit;
    int64_t longest_tried = 0;
    /// In the form of the output. Empty outside a job.
    std::string prediction;
};

std::string as_table(const Report& report) {
    const SessionOptions& options = report.options;
    std::string text = tenon::format("context {}, batch {}, {} keys, {} values, flash attention {}\n", options.context,
                                     options.batch, ggml_type_name(options.key_type),
                                     ggml_type_name(options.value_type), options.flash_attention ? "on" : "off");
    for (const DeviceMemory& memory : report.use.devices) {
        text += '\n';
        for (const MemoryKind& kind : memory_kinds) {
            if (memory.*kind.bytes != 0) text += memory_row(memory.device, kind.label, memory.*kind.bytes);
        }
        text += memory_row(memory.device, "total", memory.total());
    }
    if (report.use.devices.size() > 1) {
        text += '\n';
        text += memory_row("all", "total", report.use.total());
    }
    if (!report.fit) return text;

    const auto [context, shortfall] = *report.fit;
    if (context == 0) {
        return text + tenon::format("\nNo context fits in {}: one token lacks {} bytes ({}).\n",
                                    in_mebibytes(report.budget), Grouped{shortfall}, in_mebibytes(shortfall));
    }
    return text + tenon::format("\nThe largest context that fits in {} is {}{}.\n", in_mebibytes(report.budget),
                                context, context == report.longest_tried ? ", the longest that was tried" : "");
}

std::string as_json(const Report& report) {
    std::string text = tenon::format("{{\n  \"context\": {},\n  \"batch\": {},\n  \"devices\": [",
                                     report.options.context, report.options.batch);
    for (const DeviceMemory& memory : report.use.devices) {
        text += tenon::format("{}\n    {{\"name\": \"{}\"", text.ends_with('[') ? "" : ",", memory.device);
        for (const MemoryKind& kind : memory_kinds) text += tenon::format(", \"{}\": {}", kind.key, memory.*kind.bytes);
        text += tenon::format(", \"total\": {}}}", memory.total());
    }
    text += tenon::format("\n  ],\n  \"total\": {}", report.use.total());
    if (report.fit) {
        text += tenon::format(",\n  \"fit\": {{\"bytes\": {}, \"context\": {}, \"shortfall\": {}}}", report.budget,
                              report.fit->context, report.fit->shortfall);
    }
    if (!report.prediction.empty()) text += ",\n  " + report.prediction;
    return text + "\n}\n";
}

std::string as_json(const FinetuningOptions& options, const TrainingMemory& memory) {
    return tenon::format(
        "{{\n  \"tokens\": {},\n  \"rank\": {},\n  \"weights\": {},\n  \"adapter\": {},\n  \"optimizer\": {},\n"
        "  \"compute\": {},\n  \"total\": {}\n}}\n",
        options.step.tokens, options.adapter.rank, memory.weights, memory.adapter, memory.optimizer, memory.compute,
        memory.total());
}

class Plan : public Command {
public:
    void declare(Options& options) override {
        options.text(model_flag, "MODEL", model_, tenon::format("{} (default: {})", model_help, default_model).c_str());
        options.integer(
            "-c,--ctx-size", context_, 0, INT32_MAX,
            "Context in tokens; 0 for the model's own (default: 4096, or with --fit the largest that fits)");
        session_flags_.declare(options);
        options.size("--fit", budget_, "Find the largest context that fits in this much memory, such as 8GiB");
        options.text("--type", "TYPE", type_, "Convert a folder or hub model as tenon run does");
        options.flag("--finetune", finetunes_, "Plan a step of tenon finetune over -c tokens (default: 512)");
        finetuning_flags_.declare(options);
        rank_plan_.declare(options);
        options.flag("--json", json_, "Write JSON");
    }

    JobRole job_role() const override { return JobRole::computes; }

    void run() override {
        if (finetuning_flags_.any_given() && !finetunes_)
            throw UsageError("--rank and --compute-memory need --finetune");
        if (budget_ && finetunes_)
            throw UsageError("--fit finds a context to run in; with --finetune use --compute-memory");
        if (rank_plan_.names_ranks() && (budget_ || finetunes_))
            throw UsageError("--ranks goes with neither --fit nor --finetune");
        const bool predicts = rank_plan_.is_wanted();
        advising(model_, [&] { plan(predicts); });
    }

private:
    void plan(bool predicts) {
        ProgressLine line;
        const ConvertOptions conversion = conversion_options(type_, 0, line);
        Placement placement = session_flags_.placement();
        catch_interrupts();
        const std::string path = runnable_gguf(locate(model_), conversion);
        if (rank_plan_.names_ranks()) return predict(read_gguf_headers(path));
        ModelFile file(path);
        warn_unless_whole(file.checkpoint);
        if (finetunes_) return plan_step(file);
        const int64_t trained = file.hyperparameters.context;

        Report report;
        SessionOptions options = session_flags_.session_options();
        int64_t usual_context = std::min(options.context, trained);
        if (budget_) {
            report.budget = *budget_;
            report.longest_tried = options.context = std::max(context_, trained);
            report.fit = fit_context(file, placement, options, *budget_);
            usual_context = std::max<int64_t>(report.fit->context, 1);
        }
        options.context = context_ < 0 ? usual_context : context_;
        report.options = resolve(options, file.hyperparameters);
        session_flags_.fit(placement, file, report.options);
        report.use = plan_memory(file, placement, report.options);
        if (predicts) report.prediction = rank_plan_.report(file.checkpoint, report.options, json_);
        print(json_ ? as_json(report) : as_table(report) + (predicts ? '\n' + report.prediction : ""));
    }

    void predict(const Checkpoint& checkpoint) const {
        SessionOptions options = session_flags_.session_options();
        if (context_ >= 0) options.context = context_;
        const std::string text = rank_plan_.report(checkpoint, options, json_);
        print(json_ ? tenon::format("{{\n  {}\n}}\n", text) : text);
    }

    void plan_step(const ModelFile& file) const {
        FinetuningOptions options;
        finetuning_flags_.apply(options, context_, file.hyperparameters);
        const TrainingMemory memory = plan_finetuning(file, options);
        print(json_ ? as_json(options, memory)
                    : tenon::format("a step of {} tokens, rank {}\n\n{}", options.step.tokens, options.adapter.rank,
                                    memory_table(memory)));
    }

    std::string model_ = default_model;
    std::string type_;
    int64_t context_ = -1;
    std::optional<uint64_t> budget_;
    bool json_ = false;
    bool finetunes_ = false;
    SessionFlags session_flags_;
    FinetuningFlags finetuning_flags_;
    RankPlan rank_plan_;
};

const Registration registration("plan", "Give the bytes that a run will take, from the model's header alone",
                                "  tenon plan -m model.gguf -c 32768\n"
                                "  tenon plan -m model.gguf --cache-type q8_0 --fit 8GiB --json\n"
                                "  tenon plan -m model.gguf --ranks 2,4,8\n"
                                "  tenon plan -m model.gguf --finetune -c 2048\n",
                                make<Plan>);

}  // namespace
}  // namespace tenon::cli
