#include "models/placement.h"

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

ggml_backend_dev_t Placement::device_of(int64_t layer, int64_t model_layers) const {
    return find_device(model_layers - layer < layers ? device : "CPU");
}

std::vector<ggml_backend_dev_t> Placement::devices() const {
    require(layers >= 0, "{} layers cannot be put on a device", layers);
    ggml_backend_dev_t chosen = find_device(device);
    ggml_backend_dev_t cpu = find_device("CPU");
    if (chosen == cpu || layers == 0) return {cpu};
    return {chosen, cpu};
}

}  // namespace tenon::models
