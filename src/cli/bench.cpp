#include <algorithm>
#include <chrono>
#include <random>

#include "base/thread_pool.h"
#include "cli/advice.h"
#include "cli/conversion.h"
#include "cli/model_argument.h"
#include "cli/session_flags.h"
#include "models/session.h"
#include "models/workload.h"
#include "tenon.h"

namespace tenon::cli {
namespace {

using namespace models;

struct Timing {
    double median;
    double slowest;
    double fastest;
};

class Bench : public Command {
public:
    void declare(Options& options) override {
        options.text(model_flag, "MODEL", model_, tenon::format("{} (default: {})", model_help, default_model).c_str());
        options.integer("-p,--n-prompt", prompt_, 0, INT32_MAX, "Tokens to prefill; 0 skips that test (default: 512)");
        options.integer("-n,--n-gen", generated_, 0, INT32_MAX, "Tokens to decode; 0 skips that test (default: 64)");
        options.integer("-d,--n-depth", depth_, 0, INT32_MAX, "Tokens already in the context (default: 0)");
        options.integer("-r,--repetitions", repetitions_, 1, 1000, "Timed runs of each test (default: 5)");
        session_flags_.declare(options);
        declare_threads(options, threads_);
        options.text("--type", "TYPE", type_, "Convert a folder or hub model as tenon run does");
    }

    JobRole job_role() const override { return JobRole::computes; }

    void run() override {
        advising(model_, [&] { measure(); });
    }

private:
    void measure() {
        ProgressLine line;
        const ConvertOptions conversion = conversion_options(type_, threads_, line);
        Placement placement = session_flags_.placement();
        catch_interrupts();
        ModelFile file(runnable_gguf(locate(model_), conversion));
        const int threads = threads_ > 0 ? static_cast<int>(threads_) : default_threads();
        SessionOptions options = session_flags_.session_options();
        options.context = depth_ + std::max({prompt_, generated_, int64_t{1}});
        options.threads = threads;
        options.cancelled = interrupted;
        session_flags_.fit(placement, file, options);
        const Model model(std::move(file), placement, {}, show_upload(line));
        tenon_device_limits limits{};
        if (placement.split != Placement::Split::tensor) add_limits(limits, model.device(), threads);
        for (const Placement::Share& share : placement.shares) {
            if (placement.split == Placement::Split::tensor) add_limits(limits, share.device, threads);
        }
        print("\n");

        Session session(model, options);
        print(tenon::format("{:<14}{:>10}{:>22}{:>12}{:>12}\n", "test", "tokens/s", "range", "memory", "multiplier"));
        if (prompt_ > 0) report("prefill", session, prompt_, prompt_, limits);
        if (generated_ > 0) report("decode", session, generated_, 1, limits);
    }

    static void add_limits(tenon_device_limits& sum, const std::string& name, int threads) {
        ggml_backend_dev_t device = find_device(name);
        tenon_device_limits limits{};
        require(tenon_device_measure(device, threads, &limits), "{}", tenon_last_error());
        // A rank's description has its own count.
        const std::string count =
            is_of_rank(device) ? "" : tenon::format(", {} thread{}", threads, threads == 1 ? "" : "s");
        print(tenon::format("{}{}: reads {:.1f} GB/s; multiplies {:.0f} GMAC/s in int8 and {:.0f} in f32\n",
                            ggml_backend_dev_description(device), count, limits.read_bytes / 1e9,
                            limits.int8_multiply_adds / 1e9, limits.f32_multiply_adds / 1e9));
        sum.read_bytes += limits.read_bytes;
        sum.int8_multiply_adds += limits.int8_multiply_adds;
        sum.f32_multiply_adds += limits.f32_multiply_adds;
    }

    std::vector<Token> random_tokens(const Model& model, int64_t count) {
        std::vector<Token> tokens(count);
        for (Token& token : tokens) token = static_cast<Token>(random_() % model.hyperparameters().vocabulary);
        return tokens;
    }

    void return_to_depth(Session& session) {
        const bool can_rewind = !session.model().hyperparameters().has_recurrent_layers();
        session.rewind(can_rewind ? std::min(depth_, session.position()) : 0);
        if (session.position() < depth_) session.evaluate(random_tokens(session.model(), depth_));
    }

    /// Seconds to evaluate `count` tokens, `step` at a time. A first run, which touches the memory, does not count.
    Timing time(Session& session, int64_t count, int64_t step) {
        std::vector<double> seconds;
        for (int64_t run = 0; run <= repetitions_; ++run) {
            const std::vector<Token> tokens = random_tokens(session.model(), count);
            return_to_depth(session);
            const auto start = std::chrono::steady_clock::now();
            for (int64_t at = 0; at < count; at += step) session.evaluate(std::span(tokens).subspan(at, step));
            if (run > 0)
                seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
        }
        std::ranges::sort(seconds);
        return {(seconds[seconds.size() / 2] + seconds[(seconds.size() - 1) / 2]) / 2, seconds.back(), seconds.front()};
    }

    void report(const char* name, Session& session, int64_t count, int64_t step, const tenon_device_limits& limits) {
        const Timing timing = time(session, count, step);
        Workload work;
        for (int64_t at = 0; at < count; at += step)
            work += workload(session.model(), depth_ + at, step, session_flags_.session_options().batch);
        const double reading = work.bytes / limits.read_bytes;
        const double multiplying =
            work.int8_multiply_adds / limits.int8_multiply_adds + work.f32_multiply_adds / limits.f32_multiply_adds;
        const auto tokens = static_cast<double>(count);
        print(tenon::format("{:<14}{:>10.1f}{:>22}{:>11.0f}%{:>11.0f}%\n", tenon::format("{} {}", name, count),
                            tokens / timing.median,
                            tenon::format("{:.1f} to {:.1f}", tokens / timing.slowest, tokens / timing.fastest),
                            100 * reading / timing.median, 100 * multiplying / timing.median));
    }

    std::string model_ = default_model;
    std::string type_;
    int64_t prompt_ = 512;
    int64_t generated_ = 64;
    int64_t depth_ = 0;
    int64_t repetitions_ = 5;
    int64_t threads_ = 0;
    SessionFlags session_flags_;
    std::minstd_rand random_;
};

const Registration registration("bench", "Time prefill and decode, against what this machine can do",
                                "  tenon bench -m model.gguf\n"
                                "  tenon bench -m model.gguf -p 0 -n 64 -d 2048 -t 2\n",
                                make<Bench>);

}  // namespace
}  // namespace tenon::cli
