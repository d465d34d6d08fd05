#include "cli/command.h"
#include "cli/terminal.h"
#include "models/library.h"
#include "models/placement.h"

namespace tenon::cli {
namespace {

std::string describe_device(ggml_backend_dev_t device) {
    std::string text = tenon::format("{}: {}\n", ggml_backend_dev_name(device), ggml_backend_dev_description(device));
    size_t free = 0;
    size_t total = 0;
    ggml_backend_dev_memory(device, &free, &total);
    if (total != 0) text += tenon::format("  memory: {} MiB, {} MiB free\n", Grouped{total >> 20}, Grouped{free >> 20});

    const auto list = models::device_function<ggml_backend_get_features_t>(device, "ggml_backend_get_features");
    const ggml_backend_feature* feature = list == nullptr ? nullptr : list(ggml_backend_dev_backend_reg(device));
    std::string features;
    for (; feature != nullptr && feature->name != nullptr; ++feature) {
        features += tenon::format(" {}", feature->name);
        if (std::string_view(feature->value) != "1") features += tenon::format("={}", feature->value);
    }
    return features.empty() ? text : tenon::format("{}  features:{}\n", text, features);
}

class Devices : public Command {
public:
    void declare(Options& /*options*/) override {}

    JobRole job_role() const override { return JobRole::computes; }

    void run() override {
        for (size_t i = 0; i < ggml_backend_dev_count(); ++i) print(describe_device(ggml_backend_dev_get(i)));
        const bool has_gpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_GPU) != nullptr ||
                             ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_IGPU) != nullptr;
        if (has_gpu && !models::is_of_rank(ggml_backend_dev_get(0))) {
            note(
                "These are Tenon's back ends. Under tenon exec a program uses its own for GPUs, if it has any, unless "
                "given --gpu tenon.");
        }
        // The registry does not count it, so that no program picks it by accident.
        if (ggml_backend_dev_t reference = ggml_backend_dev_by_name("Reference")) {
            print(tenon::format("Reference: {}\n", ggml_backend_dev_description(reference)));
        }
    }
};

const Registration registration("devices", "List the devices, and the kernels chosen for them", "  tenon devices\n",
                                make<Devices>);

}  // namespace
}  // namespace tenon::cli
