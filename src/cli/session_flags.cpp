#include "cli/session_flags.h"

#include <algorithm>
#include <charconv>

#include "cli/terminal.h"

namespace tenon::cli {
namespace {

using models::Placement;

int64_t parse_layers(const std::string& word) {
    if (word == "all" || word == "auto" || word == "-1") return Placement::all_layers;
    int64_t layers = -1;
    const char* end = word.data() + word.size();
    if (std::from_chars(word.data(), end, layers).ptr != end || layers < 0) {
        throw UsageError(tenon::format("-ngl takes a number of layers or 'all', not '{}'", word));
    }
    return layers;
}

std::string first_accelerator_or_cpu() {
    for (size_t i = 0; i < ggml_backend_dev_count(); ++i) {
        ggml_backend_dev_t device = ggml_backend_dev_get(i);
        if (ggml_backend_dev_type(device) != GGML_BACKEND_DEVICE_TYPE_CPU) return ggml_backend_dev_name(device);
    }
    note("There is no device but the CPU, so -ngl changes nothing.");
    return "CPU";
}

}  // namespace

void SessionFlags::declare(Options& options) {
    options.integer("-b,--batch-size", batch_, 1, INT32_MAX, "Prompt tokens computed at once (default: 512)");
    options.integer("-ub,--ubatch-size", micro_batch_, 1, INT32_MAX, "The same; with both, the smaller counts");
    options.choice("-fa,--flash-attn", flash_attention_, {"on", "off", "auto"},
                   "Flash attention (default: auto, which is on)");
    const std::vector<std::string> types = models::cache_type_names();
    options.choice("--cache-type", cache_type_, types, "Type of the KV cache (default: f16)");
    options.choice("-ctk,--cache-type-k", key_type_, types, "Type of its keys alone");
    options.choice("-ctv,--cache-type-v", value_type_, types, "Type of its values alone");
    options.text("-dev,--device", "NAME", device_,
                 "A name from tenon devices (default: CPU; with -ngl, the first other device)");
    options.text("-ngl,--n-gpu-layers,--gpu-layers", "N", layers_,
                 "Put the last N layers on that device, counting the output as one (default: all)");
}

Placement SessionFlags::placement() const {
    Placement placement;
    if (layers_) placement.layers = parse_layers(*layers_);
    if (device_) {
        placement.device = ggml_backend_dev_name(models::find_device(*device_));
    } else if (layers_ && placement.layers > 0) {
        placement.device = first_accelerator_or_cpu();
    }
    return placement;
}

models::SessionOptions SessionFlags::session_options() const {
    models::SessionOptions options;
    if (batch_ > 0) options.batch = batch_;
    if (micro_batch_ > 0) options.batch = batch_ > 0 ? std::min(batch_, micro_batch_) : micro_batch_;
    options.flash_attention = flash_attention_ != "off";
    options.key_type = models::find_cache_type(key_type_.empty() ? cache_type_ : key_type_);
    options.value_type = models::find_cache_type(value_type_.empty() ? cache_type_ : value_type_);
    return options;
}

}  // namespace tenon::cli
