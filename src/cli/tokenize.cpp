#include <ggml-cpp.h>

#include "base/folders.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/model_argument.h"
#include "cli/prompt_file.h"
#include "models/integrity/folder_checks.h"
#include "models/integrity/quick_checks.h"
#include "models/library.h"
#include "models/tokenizer/tokenizer.h"
#include "models/tokenizer/unicode.h"

namespace tenon::cli {
namespace {

using namespace models;

/// Of a split model, NAME-00002-of-00003.gguf, only the first part has the tokenizer.
std::string first_part(std::string path) {
    constexpr std::string_view shape = "-00000-of-00000.gguf";
    if (path.size() < shape.size()) return path;
    const size_t start = path.size() - shape.size();
    const bool split = path[start] == '-' && path.compare(start + 6, 4, "-of-") == 0 && path.ends_with(".gguf");
    return split ? path.replace(start + 1, 5, "00001") : path;
}

/// The header is enough here, but whoever tries a model's tokenizer will soon try the model.
void warn_if_cut(const gguf_context* gguf, const std::string& path) {
    const int64_t last = gguf_get_n_tensors(gguf) - 1;
    if (last < 0) return;
    const uint64_t end =
        gguf_get_data_offset(gguf) + gguf_get_tensor_offset(gguf, last) + gguf_get_tensor_size(gguf, last);
    const uint64_t size = size_of_file(path).value_or(end);
    if (size >= end) return;
    log(LogLevel::warning, "warning: {} ends before its tensors do: {} of at least {} bytes. Download it again.", path,
        Grouped{size}, Grouped{end});
}

Tokenizer load_tokenizer(const LocatedModel& model) {
    if (model.kind == LocatedModel::Kind::folder) {
        check_settings_files(model.path, /*need_weights=*/false);
        return Tokenizer(import_vocabulary(model.path));
    }
    const auto open = [](const std::string& path) {
        return gguf_context_ptr(checked(gguf_init_from_file(path.c_str(), {.no_alloc = true, .ctx = nullptr})));
    };
    gguf_context_ptr gguf = open(model.path);
    if (gguf_find_key(gguf.get(), "tokenizer.ggml.model") < 0) {
        refuse_companion(gguf.get(), model.path);
        gguf = open(first_part(model.path));
    } else {
        warn_if_cut(gguf.get(), model.path);
    }
    try {
        return Tokenizer(read_vocabulary(gguf.get()));
    } catch (const Error& error) {
        fail("{}: {}", model.path, error.what());
    }
}

/// Keeps a piece on its line, and parts of characters from garbling the terminal.
std::string visible(std::string_view piece) {
    std::string shown;
    while (!piece.empty()) {
        const auto [code, size] = first_character(piece);
        if (const size_t at = std::string_view("\n\r\t\\").find(piece[0]); at != std::string_view::npos) {
            shown += {'\\', "nrt\\"[at]};
        } else if (code < ' ' || code == 0x7F) {
            shown += format("\\x{:02x}", static_cast<uint8_t>(piece[0]));
        } else {
            shown += piece.substr(0, size);
        }
        piece.remove_prefix(size);
    }
    return shown;
}

class Tokenize : public Command {
public:
    void declare(Options& options) override {
        options.text(model_flag, "MODEL", model_, model_help);
        options.text("-p,--prompt", "TEXT", prompt_, "The text");
        options.text("-f,--file", "FILE", file_, "Read the text from a file");
        options.flag("--stdin", from_stdin_, "Read the text from standard input");
        options.flag("--ids", ids_only_, "Print only the ids, as [1, 2, 3]");
        options.flag("--show-count", show_count_, "Also print the number of tokens");
        options.flag("--no-bos", no_bos_, "Add no BOS or EOS token, even if the model asks for them");
        options.flag("--no-parse-special", no_parse_special_, "Read tokens such as <|im_start|> as plain text");
        options.flag("--no-escape", no_escape_, "Accepted for llama-tokenize's sake; backslashes are always literal");
        options.flag("--log-disable", quiet_, "Print no warnings");
    }

    void run() override {
        if (prompt_.has_value() + file_.has_value() + from_stdin_ != 1) {
            throw UsageError("give the text with one of -p TEXT, -f FILE and --stdin");
        }
        if (quiet_) set_log_sink([](LogLevel, const std::string&) {});
        const std::string text = prompt_ ? *prompt_ : read_prompt_file(file_.value_or("-"));
        throw_library_errors();
        catch_interrupts();
        const Tokenizer tokenizer = load_tokenizer(locate(model_, {.need_weights = false}));
        const std::vector<Token> tokens =
            tokenizer.encode(text, {.add_special = !no_bos_, .parse_special = !no_parse_special_});

        std::string output;
        for (const Token token : tokens) {
            if (ids_only_) {
                output += format("{}{}", output.empty() ? "" : ", ", token);
            } else {
                output += format("{:6} -> '{}'\n", token, visible(tokenizer.piece(token, /*show_special=*/true)));
            }
        }
        print(ids_only_ ? "[" + output + "]\n" : output);
        if (show_count_) print(format("Total number of tokens: {}\n", tokens.size()));
    }

private:
    std::string model_ = default_model;
    std::optional<std::string> prompt_, file_;
    bool from_stdin_ = false;
    bool ids_only_ = false;
    bool show_count_ = false;
    bool no_bos_ = false;
    bool no_parse_special_ = false;
    bool no_escape_ = false;
    bool quiet_ = false;
};

const Registration registration("tokenize", "Show the tokens that a model makes of a text",
                                "  tenon tokenize -m HuggingFaceTB/SmolLM2-135M-Instruct -p \"Hello, world\"\n"
                                "  tenon tokenize -m model.gguf -f prompt.txt --ids --show-count\n",
                                make<Tokenize>);

}  // namespace
}  // namespace tenon::cli
