#include "models/placement.h"

#include <tenon.h>

#include <algorithm>

#include "base/error.h"
#include "models/library.h"

namespace tenon::models {

ggml_backend_dev_t find_device(const std::string& name) {
    if (ggml_backend_dev_t device = ggml_backend_dev_by_name(name.c_str())) return device;
    std::string present;
    for (size_t i = 0; i < ggml_backend_dev_count(); ++i) {
        present += tenon::format("{}, ", ggml_backend_dev_name(ggml_backend_dev_get(i)));
    }
    fail("there is no device '{}'; those present are {}Reference", name, present);
}

ggml_backend_ptr open_device(const std::string& name) {
    ggml_backend_ptr backend(ggml_backend_dev_init(find_device(name), nullptr));
    if (!backend) fail_in_library("cannot start device " + name);
    return backend;
}

bool has_own_memory(ggml_backend_dev_t device) {
    return !ggml_backend_buft_is_host(ggml_backend_dev_buffer_type(device));
}

bool is_of_rank(ggml_backend_dev_t device) {
    tenon_rank_traffic traffic{};
    return tenon_rank_get_traffic(device, &traffic);
}

ggml_backend_dev_t Placement::device_of(int64_t layer, int64_t model_layers) const {
    if (model_layers - layer >= layers) return find_device("CPU");
    if (split == Split::row) return find_device(device);
    if (split == Split::tensor) return find_device(shares.front().device);
    const int64_t count = std::min(layers, model_layers + 1);
    const double middle = (static_cast<double>(count - (model_layers - layer)) - 0.5) / static_cast<double>(count);
    double total = 0;
    for (const Share& share : shares) total += share.weight;
    double sum = 0;
    for (const Share& share : shares) {
        sum += share.weight;
        if (middle * total < sum) return find_device(share.device);
    }
    return find_device(device);
}

std::vector<ggml_backend_dev_t> Placement::devices() const {
    require(layers >= 0, "{} layers cannot be put on a device", layers);
    ggml_backend_dev_t cpu = find_device("CPU");
    std::vector<ggml_backend_dev_t> found;
    const auto add = [&](const std::string& name) {
        ggml_backend_dev_t named = find_device(name);
        if (layers > 0 && named != cpu && std::ranges::count(found, named) == 0) found.push_back(named);
    };
    if (split == Split::row || shares.empty()) add(device);
    for (const Share& share : shares) add(share.device);
    found.push_back(cpu);
    return found;
}

bool Placement::has_ranks() const {
    return std::ranges::any_of(devices(), is_of_rank);
}

ggml_backend_buffer_type_t Placement::row_split_type() const {
    if (split != Split::row || shares.empty()) return nullptr;
    ggml_backend_dev_t main = find_device(device);
    const auto make = device_function<ggml_backend_split_buffer_type_t>(main, "ggml_backend_split_buffer_type");
    require(make != nullptr, "{} cannot share the rows of a matrix; split by layer", device);

    ggml_backend_reg_t family = ggml_backend_dev_backend_reg(main);
    std::vector<float> weights(ggml_backend_reg_dev_count(family));
    const auto number_of = [&](const std::string& name) {
        for (int i = 0; i < std::ssize(weights); ++i) {
            if (ggml_backend_reg_dev_get(family, i) == find_device(name)) return i;
        }
        fail("{} and {} have different back ends, and cannot share the rows of a matrix; split by layer", device, name);
    };
    for (const Share& share : shares) weights[number_of(share.device)] += share.weight;
    return checked(make(number_of(device), weights.data()));
}

}  // namespace tenon::models
