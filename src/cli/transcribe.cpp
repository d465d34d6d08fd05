#include "base/descriptor.h"
#include "base/thread_pool.h"
#include "cli/conversion.h"
#include "cli/launch/passed_flags.h"
#include "cli/launch/program_options.h"
#include "cli/launch/programs.h"
#include "cli/model_argument.h"
#include "models/convert/whisper.h"

namespace tenon::cli {
namespace {

using namespace models;

constexpr const char* default_speech_model = "openai/whisper-base";

/// whisper-cli's status is 0 after an unknown flag or a recording that it cannot read, so its messages are watched.
class Complaints {
public:
    void read(std::string_view line) {
        constexpr std::string_view mark = "error: ";
        in_help_ |= line.starts_with("usage: ");
        if (line.starts_with(mark)) {
            all_ += tenon::format("{}{}", all_.empty() ? "" : "; ", line.substr(mark.size()));
        } else if (!in_help_ && !line.empty()) {
            note(line);
        }
    }

    void throw_if_any(int status) const {
        if (in_help_) throw UsageError("whisper-cli: " + all_);
        const bool is_unreadable = all_.find("failed to read audio") != std::string::npos;
        require(
            all_.empty(), "whisper-cli: {}{}", all_,
            is_unreadable
                ? ". It reads WAV, MP3, FLAC and Ogg Vorbis; for another format, first run ffmpeg -i FILE speech.wav"
                : "");
        require(status == 0, "whisper-cli failed, with status {}", status);
    }

private:
    std::string all_;
    bool in_help_ = false;
};

class Transcribe final : public Command {
public:
    void declare(Options& options) override {
        options.text(model_flag, "MODEL", model_,
                     tenon::format("A whisper.cpp file, a Hugging Face folder, or owner/name (default: {})",
                                   default_speech_model)
                         .c_str());
        program_options_.declare(options);
        options.others("AUDIO... [FLAGS OF whisper-cli]", words_);
    }

    void run() override {
        if (words_.empty()) throw UsageError("name a recording");
        if (!words_[0].starts_with('-') && access(words_[0].c_str(), R_OK) != 0) fail_on_file("open", words_[0]);
        ProgressLine line;
        catch_interrupts();
        const auto require_whisper = [&](const std::string& folder) {
            require(is_whisper_folder(folder), "{} is not a Whisper model; {} is one", model_, default_speech_model);
        };
        const LocatedModel located = locate(model_, {.before_weights = require_whisper});
        if (located.kind == LocatedModel::Kind::folder) require_whisper(located.path);
        const std::string path = runnable_whisper(located, conversion_options("", 0, line));

        program_options_.choose_gpu();
        const Program program = find_program("whisper-cli");
        PassedFlags flags(words_);
        flags.add_default({"-m"}, {path});
        flags.add_default({"-t", "--threads"}, {std::to_string(default_threads())});
        flags.add_default({"-np", "--no-prints", "-dl", "--detect-language"});
        // Its own default is English, into which it would then translate.
        flags.add_default({"-l", "--language"}, {"auto"});
        Words inputs = words_;
        inputs.push_back(path);
        program_options_.start_recording(inputs);

        Complaints complaints;
        complaints.throw_if_any(run_child({.command = flags.command(program.path),
                                           .on_tenon = true,
                                           .streams = Child::Streams::shared,
                                           .on_line = [&](std::string_view text) { complaints.read(text); }}));
    }

private:
    std::string model_ = default_speech_model;
    ProgramOptions program_options_;
    Words words_;
};

const Registration registration("transcribe", "Turn speech into text, through whisper.cpp",
                                "  tenon transcribe speech.wav\n"
                                "  tenon transcribe interview.mp3 -m openai/whisper-small -l de -osrt\n",
                                make<Transcribe>);

}  // namespace
}  // namespace tenon::cli
