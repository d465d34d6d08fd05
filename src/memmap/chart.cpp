#include "memmap/chart.h"

#include <algorithm>
#include <bitset>

#include "memmap/names.h"

namespace tenon::memmap {
namespace {

/// The last colour is for all the other families.
constexpr size_t named_colours = std::size(palette) - 1;

std::string_view family_of(const Tensor& tensor) {
    if (tensor.storage == Storage::scratch) return "scratch";
    const std::string_view family = parse_name(tensor.name).family;
    if (!family.empty()) return family;
    return tensor.op.empty() ? "unnamed" : std::string_view(tensor.op);
}

Box box_of(size_t tensor, Range steps, Range bytes) {
    return {tensor, static_cast<double>(steps.begin), static_cast<double>(steps.end), static_cast<double>(bytes.begin),
            static_cast<double>(bytes.end)};
}

}  // namespace

std::vector<Box> boxes_by_address(const Plan& plan, const Buffer& buffer) {
    std::vector<Box> boxes;
    for (const size_t index : buffer.tensors) {
        const Tensor& tensor = plan.tensors[index];
        const Range lifetime = plan.lifetime(tensor);
        if (lifetime.size() > 0 && tensor.bytes.size() > 0) boxes.push_back(box_of(index, lifetime, tensor.bytes));
    }
    for (const size_t index : buffer.views) {
        const Tensor& view = plan.tensors[index];
        if (view.bytes.size() == 0) continue;
        const uint64_t step = view.step.value_or(0);
        boxes.push_back(box_of(index, {step, step + 1}, view.bytes));
    }
    return boxes;
}

std::vector<Box> boxes_by_layer(const Plan& plan, const Buffer& buffer) {
    std::vector<Box> boxes;
    double left = 0;
    for (const Layer& layer : buffer.layers) {
        const auto width = static_cast<double>(layer.bytes);
        double bottom = 0;
        for (const size_t index : layer.tensors) {
            const double top = bottom + static_cast<double>(plan.tensors[index].bytes.size()) / width;
            boxes.push_back({index, left, left + width, bottom, top});
            bottom = top;
        }
        left += width;
    }
    return boxes;
}

Colours::Colours(std::span<const Plan> plans) {
    std::map<Role, std::map<std::string_view, double>> areas;
    for (const Plan& plan : plans) {
        for (const Buffer& buffer : plan.buffers) {
            for (const size_t index : buffer.tensors) {
                const Tensor& tensor = plan.tensors[index];
                // Whatever makes the peak deserves a name, however briefly it lives.
                const Range lifetime = plan.lifetime(tensor);
                const double time = lifetime.contains(buffer.usage.peak.step)
                                        ? 1
                                        : static_cast<double>(lifetime.size()) / static_cast<double>(plan.steps);
                areas[buffer.role][family_of(tensor)] += time * static_cast<double>(tensor.bytes.size());
            }
        }
    }
    for (auto& [role, by_family] : areas) {
        std::vector<std::string_view>& families = families_[role];
        while (!by_family.empty() && families.size() < named_colours) {
            const auto largest = std::ranges::max_element(by_family, {}, [](auto& entry) { return entry.second; });
            families.push_back(largest->first);
            by_family.erase(largest);
        }
    }
}

size_t Colours::of(const Plan& plan, const Tensor& tensor) const {
    const Tensor& owner = tensor.source ? plan.tensors[*tensor.source] : tensor;
    if (!owner.buffer) return named_colours;
    const std::vector<std::string_view>& families = families_.at(plan.buffers[*owner.buffer].role);
    return std::ranges::find(families, family_of(owner)) - families.begin();
}

std::vector<LegendEntry> Colours::legend(const Plan& plan, const Buffer& buffer) const {
    std::bitset<std::size(palette)> present;
    for (const size_t index : buffer.tensors) present.set(of(plan, plan.tensors[index]));
    std::vector<LegendEntry> entries;
    for (size_t colour = 0; colour < present.size(); ++colour) {
        if (!present[colour]) continue;
        entries.push_back({colour, colour < named_colours ? families_.at(buffer.role)[colour] : "others"});
    }
    return entries;
}

}  // namespace tenon::memmap
