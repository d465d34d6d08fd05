#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "base/file_clues.h"
#include "cli/advice.h"
#include "cli/command.h"
#include "cli/model_argument.h"
#include "models/checkpoint/checkpoint.h"
#include "models/checkpoint/metadata.h"
#include "models/integrity/quick_checks.h"
#include "models/integrity/verify.h"
#include "models/integrity/weight_files.h"

namespace tenon::cli {
namespace {

using models::Checkpoint;
using models::StoredTensor;

enum class Style { brief, json };

/// A JSON string. Bytes that are not UTF-8 become U+FFFD.
std::string quote(std::string_view text) {
    return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// A name that cannot upset a terminal.
std::string printable_name(std::string_view name) {
    const std::string quoted = quote(name);
    return quoted.substr(1, quoted.size() - 2);
}

std::string show_text(std::string_view text, Style style) {
    size_t shown = 60;
    if (style == Style::json || text.size() <= shown) return quote(text);
    while (shown > 0 && (text[shown] & 0xc0) == 0x80) --shown;
    return tenon::format("{}... ({} bytes)", quote(text.substr(0, shown)), Grouped{text.size()});
}

std::string show_scalar(gguf_type type, const void* data, size_t index, Style style) {
    return models::visit_scalar(type, data, index, [style](auto value) {
        const bool expressible = style != Style::json || std::isfinite(static_cast<double>(value));
        return expressible ? tenon::format("{}", value) : "null";
    });
}

std::string show_value(const gguf_context* gguf, int64_t key, Style style) {
    const gguf_type type = gguf_get_kv_type(gguf, key);
    if (type == GGUF_TYPE_STRING) return show_text(gguf_get_val_str(gguf, key), style);
    if (type != GGUF_TYPE_ARRAY) return show_scalar(type, gguf_get_val_data(gguf, key), 0, style);

    const gguf_type element = gguf_get_arr_type(gguf, key);
    const size_t count = gguf_get_arr_n(gguf, key);
    const size_t shown = style == Style::json ? count : std::min<size_t>(count, 4);
    std::string text = "[";
    for (size_t i = 0; i < shown; ++i) {
        if (i != 0) text += ", ";
        text += element == GGUF_TYPE_STRING ? show_text(gguf_get_arr_str(gguf, key, i), style)
                                            : show_scalar(element, gguf_get_arr_data(gguf, key), i, style);
    }
    return text + (shown == count ? "]" : tenon::format(", ...] ({} items)", Grouped{count}));
}

struct Totals {
    explicit Totals(const std::vector<StoredTensor>& tensors) {
        for (const StoredTensor& tensor : tensors) {
            parameters += tensor.shape.elements();
            bytes += tensor.size();
        }
    }

    uint64_t parameters = 0;
    uint64_t bytes = 0;
};

std::string as_table(const Checkpoint& model) {
    const gguf_context* gguf = model.metadata.get();
    std::string text = "Metadata\n";
    for (int64_t key = 0; key < gguf_get_n_kv(gguf); ++key) {
        text += tenon::format("  {:<44} {}\n", printable_name(gguf_get_key(gguf, key)),
                              show_value(gguf, key, Style::brief));
    }
    text += "\nTensors\n";
    for (const StoredTensor& tensor : model.tensors) {
        text += tenon::format("  {:<36} {:<7} {:<20} {:>15} bytes\n", printable_name(tensor.name),
                              ggml_type_name(tensor.type), tensor.shape, Grouped{tensor.size()});
    }
    const Totals totals(model.tensors);
    return text + tenon::format("\n{} tensors, {} parameters, {} bytes\n", Grouped{model.tensors.size()},
                                Grouped{totals.parameters}, Grouped{totals.bytes});
}

std::string as_json(const Checkpoint& model) {
    const gguf_context* gguf = model.metadata.get();
    std::string text = "{\n  \"metadata\": {";
    for (int64_t key = 0; key < gguf_get_n_kv(gguf); ++key) {
        text += tenon::format("{}\n    {}: {}", key == 0 ? "" : ",", quote(gguf_get_key(gguf, key)),
                              show_value(gguf, key, Style::json));
    }
    text += "\n  },\n  \"tensors\": [";
    for (const StoredTensor& tensor : model.tensors) {
        text += &tensor == model.tensors.data() ? "\n    " : ",\n    ";
        text += tenon::format(R"({{"name": {}, "type": "{}", "shape": {}, "bytes": {}}})", quote(tensor.name),
                              ggml_type_name(tensor.type), tensor.shape, tensor.size());
    }
    const Totals totals(model.tensors);
    return text +
           tenon::format("\n  ],\n  \"parameters\": {},\n  \"bytes\": {}\n}}\n", totals.parameters, totals.bytes);
}

std::string faults_as_json(const std::vector<models::Fault>& faults) {
    std::string text = "{\n  \"faults\": [";
    for (const models::Fault& fault : faults) {
        text += &fault == faults.data() ? "\n    " : ",\n    ";
        text += tenon::format(R"({{"file": {}, "tensor": {}, "message": {}}})", quote(fault.file),
                              fault.tensor.empty() ? "null" : quote(fault.tensor), quote(fault.message));
    }
    return text + (faults.empty() ? "]\n}\n" : "\n  ]\n}\n");
}

void verify(Checkpoint& model, const std::string& path, bool as_json) {
    std::vector<models::Fault> faults;
    {
        ProgressLine line;
        faults = models::verify(model, [&](uint64_t done, uint64_t total) {
            if (interrupted()) throw models::Cancelled();
            line.update("Verifying", done, total);
        });
    }
    if (as_json) {
        print(faults_as_json(faults));
    } else if (faults.empty()) {
        print(tenon::format("{}: no fault found in {} tensors, {} bytes\n", path, Grouped{model.tensors.size()},
                            Grouped{Totals(model.tensors).bytes}));
    } else {
        for (const models::Fault& fault : faults) print(fault.message + "\n");
    }
    require(faults.empty(), "{} is damaged: {} fault{} found", path, Grouped{faults.size()},
            faults.size() == 1 ? "" : "s");
}

void require_uncut(Checkpoint& model) {
    for (const models::WeightFile& file : models::weight_files(model)) {
        if (const auto cut = file.explain_cut()) fail("{}", with_clues(file.path + " " + *cut, file.path));
    }
}

class Inspect : public Command {
public:
    void declare(Options& options) override {
        options.text("MODEL", "", model_, model_help, Options::required);
        options.flag("--json", json_, "Write JSON, with every value in full");
        options.flag("--verify", verify_, "Read every tensor, and list the damage found in place of the contents");
    }

    void run() override {
        advising(model_, [&] { inspect(); });
    }

private:
    void inspect() {
        catch_interrupts();
        const std::string path = locate(model_).path;
        Checkpoint model = models::read_checkpoint(path);
        if (verify_) return verify(model, path, json_);
        require_uncut(model);
        models::warn_unless_whole(model);
        print(json_ ? as_json(model) : as_table(model));
    }

    std::string model_;
    bool json_ = false;
    bool verify_ = false;
};

const Registration registration("inspect", "Show a model's metadata and tensors",
                                "  tenon inspect model.gguf\n"
                                "  tenon inspect model.gguf --verify\n"
                                "  tenon inspect model.gguf --json | jq '.metadata[\"general.architecture\"]'\n",
                                make<Inspect>);

}  // namespace
}  // namespace tenon::cli
