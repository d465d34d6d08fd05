#include "cli/session_flags.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "models/hub/locate.h"
#include "models/memory/plan.h"

namespace tenon::cli {
namespace {

using models::Placement;

bool is_automatic(const std::string& layers) {
    return layers == "auto" || layers == "-1";
}

int64_t parse_layers(const std::string& word) {
    if (word == "all" || is_automatic(word)) return Placement::all_layers;
    int64_t layers = -1;
    const char* end = word.data() + word.size();
    if (std::from_chars(word.data(), end, layers).ptr != end || layers < 0) {
        throw UsageError(tenon::format("-ngl takes a number of layers, 'all' or 'auto', not '{}'", word));
    }
    return layers;
}

std::vector<std::string> parse_list(const std::string& text) {
    std::vector<std::string> words(1);
    for (const char character : text) {
        if (character == ',' || character == '/') {
            words.emplace_back();
        } else {
            words.back() += character;
        }
    }
    return words;
}

std::vector<float> parse_shares(const std::string& text, size_t devices) {
    std::vector<float> shares;
    for (const std::string& word : parse_list(text)) {
        float& share = shares.emplace_back(-1);
        const char* end = word.data() + word.size();
        if (std::from_chars(word.data(), end, share).ptr != end || !std::isfinite(share) || share < 0) {
            throw UsageError(tenon::format("--tensor-split takes proportions such as 3,1, not '{}'", text));
        }
    }
    require(shares.size() <= devices, "--tensor-split has {} proportions for {} device{}; see tenon devices",
            shares.size(), devices, devices == 1 ? "" : "s");
    shares.resize(devices);
    return shares;
}

/// The devices of the first back end that has any, since two back ends may list the same card. Discrete GPUs displace
/// integrated ones. An accelerator in host memory is taken only if `any_kind`.
std::vector<ggml_backend_dev_t> default_devices(bool any_kind) {
    std::vector<ggml_backend_dev_t> found;
    for (size_t i = 0; i < ggml_backend_dev_count(); ++i) {
        ggml_backend_dev_t device = ggml_backend_dev_get(i);
        if (ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_CPU) continue;
        if (any_kind || models::has_own_memory(device)) found.push_back(device);
    }
    const auto is_integrated = [](ggml_backend_dev_t device) {
        return ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_IGPU;
    };
    if (!std::ranges::all_of(found, is_integrated)) std::erase_if(found, is_integrated);
    if (found.empty()) return found;
    ggml_backend_reg_t family = ggml_backend_dev_backend_reg(found.front());
    std::erase_if(found, [&](ggml_backend_dev_t device) { return ggml_backend_dev_backend_reg(device) != family; });
    return found;
}

/// Without any from the user, they go by free memory or are equal. Those that decide the bits must not vary from run to
/// run.
std::vector<Placement::Share> share_among(const std::vector<ggml_backend_dev_t>& devices,
                                          const std::vector<float>& given, bool by_memory) {
    const bool are_given = std::ranges::any_of(given, [](float share) { return share != 0; });
    std::vector<Placement::Share> shares;
    for (size_t i = 0; i < devices.size(); ++i) {
        size_t free = 0;
        size_t total = 0;
        ggml_backend_dev_memory(devices[i], &free, &total);
        const float weight = are_given ? given[i] : by_memory ? static_cast<float>(free) : 1;
        if (weight > 0) shares.push_back({ggml_backend_dev_name(devices[i]), weight});
    }
    return shares;
}

}  // namespace

void SessionFlags::declare(Options& options) {
    options.integer("-b,--batch-size", batch_, 1, INT32_MAX, "Prompt tokens computed at once (default: 512)");
    options.integer("-ub,--ubatch-size", micro_batch_, 1, INT32_MAX, "The same; with both, the smaller counts");
    options.integer("--draft-max", drafted_, 0, 127,
                    "The most guessed tokens to check at once; 0 for none (default: 31)");
    options.choice("-fa,--flash-attn", flash_attention_, {"on", "off", "auto"},
                   "Flash attention (default: auto, which is on)");
    const std::vector<std::string> types = models::cache_type_names();
    options.choice("--cache-type", cache_type_, types, "Type of the KV cache (default: f16)");
    options.choice("-ctk,--cache-type-k", key_type_, types, "Type of its keys alone");
    options.choice("-ctv,--cache-type-v", value_type_, types, "Type of its values alone");
    options.text("-dev,--device", "NAME", device_,
                 "Names from tenon devices, with commas between (default: the GPUs, or else the CPU)");
    options.text("-ngl,--n-gpu-layers,--gpu-layers", "N", layers_,
                 "Put the last N layers there, counting the output as one (default: auto, as many as fit)");
    options.choice("-sm,--split-mode", split_mode_, {"none", "layer", "row", "tensor"},
                   "What several devices share (default: layer)");
    options.text("-ts,--tensor-split", "A,B", shares_,
                 "Each device's proportion (default: by free memory; with -sm tensor, equal)");
    options.integer("-mg,--main-gpu", main_gpu_, 0, INT32_MAX,
                    "The device, from 0, that has all with -sm none, and all but the rows with -sm row");
}

Placement SessionFlags::placement() const {
    Placement placement;
    if (layers_) placement.layers = parse_layers(*layers_);
    std::vector<ggml_backend_dev_t> devices;
    if (device_) {
        for (const std::string& name : parse_list(*device_))
            devices.push_back(models::find_device(name == "none" ? "CPU" : name));
    } else if (placement.layers > 0) {
        devices = default_devices(layers_.has_value());
        if (devices.empty() && layers_) note("There is no device but the CPU, so -ngl changes nothing.");
    }
    if (placement.layers == 0) return placement;
    if (devices.empty()) devices.push_back(models::find_device("CPU"));

    require(main_gpu_ < std::ssize(devices), "--main-gpu is {}, but the devices in use are numbered up to {}",
            main_gpu_, devices.size() - 1);
    placement.device = ggml_backend_dev_name(devices[main_gpu_]);
    const std::vector<float> given = parse_shares(shares_.value_or("0"), devices.size());
    if (devices.size() > 1 && split_mode_ != "none") {
        placement.shares = share_among(devices, given, split_mode_ != "tensor");
        placement.split = split_mode_ == "row"      ? Placement::Split::row
                          : split_mode_ == "tensor" ? Placement::Split::tensor
                                                    : Placement::Split::layer;
    }
    return placement;
}

void SessionFlags::fit(Placement& placement, const models::ModelFile& file,
                       const models::SessionOptions& options) const {
    if (layers_ && !is_automatic(*layers_)) return;
    placement.layers = models::fit_layers(file, placement, options);
    const int64_t all = file.hyperparameters.layers + 1;
    if (placement.layers < all) {
        note(tenon::format("{} of {} layers fit in GPU memory; the rest stay on the CPU.", placement.layers, all));
    }
}

models::SessionOptions SessionFlags::session_options() const {
    models::SessionOptions options;
    if (batch_ > 0) options.batch = batch_;
    if (micro_batch_ > 0) options.batch = batch_ > 0 ? std::min(batch_, micro_batch_) : micro_batch_;
    options.drafted = drafted_;
    options.flash_attention = flash_attention_ != "off";
    options.key_type = models::find_cache_type(key_type_.empty() ? cache_type_ : key_type_);
    options.value_type = models::find_cache_type(value_type_.empty() ? cache_type_ : value_type_);
    if (split_mode_ == "tensor" && !options.flash_attention) throw UsageError("-sm tensor needs flash attention");
    return options;
}

models::UploadProgress show_upload(ProgressLine& line) {
    return [&line](uint64_t done, uint64_t total) {
        if (interrupted()) throw models::Cancelled();
        line.update("Uploading the weights", done, total);
    };
}

}  // namespace tenon::cli
