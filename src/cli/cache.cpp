// `tenon pull`, `list` and `rm`.

#include <nlohmann/json.hpp>

#include "base/folders.h"
#include "cli/advice.h"
#include "cli/conversion.h"
#include "cli/model_argument.h"
#include "memmap/captions.h"
#include "models/checkpoint/config.h"
#include "models/convert/whisper.h"
#include "models/inventory.h"

namespace tenon::cli {
namespace {

using namespace models;
using memmap::Bytes;

class Pull final : public Command {
public:
    void declare(Options& options) override {
        options.text("MODEL", "", model_, model_help);
        options.text(model_flag, "MODEL", model_, "The same");
        options.text("--type", "TYPE", type_, "Convert as tenon convert does (default: q8_0)");
    }

    void run() override {
        if (model_.empty()) throw UsageError(tenon::format("name a model, such as {}", default_model));
        ProgressLine line;
        const ConvertOptions conversion = conversion_options(type_, 0, line);
        catch_interrupts();
        const std::string path = advising(model_, [&] { return pull(conversion); });
        note(tenon::format("{} is ready: {}", model_, Bytes{size_of_file(path).value_or(0)}));
        print(path + "\n");
    }

private:
    std::string pull(const ConvertOptions& conversion) const {
        const auto require_runnable = [](const std::string& folder) {
            if (!is_whisper_folder(folder)) read_config(folder + "/config.json");
        };
        const LocatedModel model = locate(model_, {.before_weights = require_runnable, .update = true});
        const bool is_speech = model.kind == LocatedModel::Kind::folder && is_whisper_folder(model.path);
        return is_speech ? runnable_whisper(model, conversion) : runnable_gguf(model, conversion);
    }

    std::string model_;
    std::string type_;
};

std::string as_table(const std::vector<CachedItem>& items) {
    size_t width = std::string_view("total").size();
    for (const CachedItem& item : items) width = std::max(width, item.name.size());
    std::string text = tenon::format("{:<{}}  {:>9}  HAS\n", "NAME", width, "SIZE");
    uint64_t total = 0;
    for (const CachedItem& item : items) {
        text += tenon::format("{:<{}}  {:>9}  {}\n", item.name, width, Bytes{item.bytes}, item.contents);
        total += item.bytes;
    }
    return text + tenon::format("{:<{}}  {:>9}\n", "total", width, Bytes{total});
}

std::string as_json(const std::vector<CachedItem>& items) {
    using Json = nlohmann::ordered_json;
    Json list = Json::array();
    for (const CachedItem& item : items)
        list.push_back({{"name", item.name}, {"bytes", item.bytes}, {"has", item.contents}});
    return list.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

class List final : public Command {
public:
    void declare(Options& options) override { options.flag("--json", json_, "Write JSON"); }

    void run() override {
        const std::vector<CachedItem> items = list_cached();
        if (items.empty() && !json_)
            return note(tenon::format("The cache is empty. Try: tenon pull {}", default_model));
        print(json_ ? as_json(items) : as_table(items));
    }

private:
    bool json_ = false;
};

class Remove final : public Command {
public:
    void declare(Options& options) override {
        options.texts("NAME", names_, "As tenon list shows it; or a folder, for its conversions");
    }

    void run() override {
        for (const std::string& name : names_) {
            const uint64_t freed = remove_cached(name);
            note(tenon::format("Removed {} from the cache: {}", name, Bytes{freed}));
        }
    }

private:
    std::vector<std::string> names_;
};

const Registration pull("pull", "Download a model, or bring it up to date, and make it ready to run",
                        "  tenon pull HuggingFaceTB/SmolLM2-135M-Instruct\n"
                        "  tenon pull owner/name:Q4_K_M\n",
                        make<Pull>);

const Registration list("list", "List the models in the cache, with their sizes", "  tenon list\n", make<List>);

const Registration rm("rm", "Remove models from the cache",
                      "  tenon rm HuggingFaceTB/SmolLM2-135M-Instruct\n"
                      "  tenon rm owner/name:Q4_K_M\n",
                      make<Remove>);

}  // namespace
}  // namespace tenon::cli
