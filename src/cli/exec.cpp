#include "cli/command.h"
#include "cli/launch/process.h"
#include "cli/launch/program_options.h"
#include "cli/launch/programs.h"
#include "cli/terminal.h"

namespace tenon::cli {
namespace {

class Exec final : public Command {
public:
    void declare(Options& options) override {
        program_options_.declare(options);
        options.flag("--install", install_, "For a program of llama.cpp's or whisper.cpp's: get it as tenon chat does");
        options.rest("PROGRAM [ARGS...]", words_);
    }

    JobRole job_role() const override { return JobRole::launches; }

    void run() override {
        if (words_.empty()) throw UsageError("name a program to run");
        program_options_.choose_gpu();
        if (install_) {
            catch_interrupts();
            words_[0] = find_program(words_[0]).path;
        }
        program_options_.start_recording();
        hand_job_to_program();
        become_on_tenon(words_);
    }

private:
    ProgramOptions program_options_;
    bool install_ = false;
    Words words_;
};

const Registration registration("exec", "Run a program built for ggml, or a script that starts one, on Tenon",
                                "  tenon exec -- llama-server -m model.gguf\n"
                                "  tenon exec -- whisper-cli -m ggml-tiny.bin -f speech.wav\n",
                                make<Exec>);

}  // namespace
}  // namespace tenon::cli
