#include "base/format.h"
#include "memmap/captions.h"
#include "memmap/chart.h"
#include "memmap/outputs.h"

namespace tenon::memmap {
namespace {

constexpr std::string_view page =
#include "page.inc"
    ;

/// Printable text as a JSON string. Without any '<', it cannot end the script element that holds it.
std::string quote(std::string_view text) {
    std::string json = "\"";
    for (const char c : text) {
        if (c == '"' || c == '\\') json += '\\';
        json += c == '<' ? "\\u003c" : std::string_view(&c, 1);
    }
    return json + '"';
}

template <class Items, class Write>
std::string list(const Items& items, const Write& write) {
    std::string json = "[";
    for (const auto& item : items) json.append(json.size() > 1 ? "," : "").append(write(item));
    return json + "]";
}

template <class Number>
std::string or_null(const std::optional<Number>& number) {
    return number ? std::to_string(*number) : "null";
}

std::string pair(uint64_t first, uint64_t second) {
    return tenon::format("[{},{}]", first, second);
}

std::string box_json(const Box& box) {
    return tenon::format("[{},{},{},{},{}]", box.tensor, box.x0, box.x1, box.y0, box.y1);
}

/// page/data.js names these fields.
std::string tensor_json(const Plan& plan, const Tensor& tensor, const Colours& colours) {
    return tenon::format("\n[{},{},{},{},{},{},{},{},{},{},{},{},{}]", quote(label(tensor)), quote(tensor.op),
                         quote(tensor.type), quote(tensor.shape),
                         quote(storage_names[static_cast<size_t>(tensor.storage)]), tensor.buffer.has_value(),
                         or_null(tensor.source), or_null(tensor.step), tensor.bytes.begin, tensor.bytes.size(),
                         tensor.used.begin, tensor.used.end, colours.of(plan, tensor));
}

std::string buffer_json(const Plan& plan, const Buffer& buffer, const Colours& colours) {
    const Usage& usage = buffer.usage;
    return tenon::format(
        R"({{"title":{},"caption":{},"role":{},"extent":{},"peakStep":{},"curve":{},"gaps":{},"largest":{},)"
        R"("legend":{},"layers":{},"byLayer":{},"byAddress":{}}})",
        quote(title(buffer)), quote(caption(plan, buffer)), quote(role_names[static_cast<size_t>(buffer.role)]),
        usage.extent, usage.peak.step, list(usage.curve, [](Level level) { return pair(level.step, level.bytes); }),
        list(usage.gaps, [](Range gap) { return pair(gap.begin, gap.end); }),
        list(largest_at_peak(buffer), [](size_t index) { return std::to_string(index); }),
        list(colours.legend(plan, buffer),
             [](const LegendEntry& entry) { return tenon::format("[{},{}]", entry.colour, quote(entry.family)); }),
        list(buffer.layers,
             [](const Layer& layer) { return tenon::format("[{},{}]", or_null(layer.number), layer.bytes); }),
        list(boxes_by_layer(plan, buffer), box_json), list(boxes_by_address(plan, buffer), box_json));
}

std::string plan_json(const Plan& plan, const Colours& colours) {
    return tenon::format(
        R"({{"name":{},"caption":{},"warnings":{},"stepWord":{},"steps":{},"buffers":{},"tensors":{}}})",
        quote(plan.name), quote(caption(plan)), list(plan.warnings, quote), quote(step_word(plan)), plan.steps,
        list(shown_buffers(plan), [&](const Buffer* buffer) { return buffer_json(plan, *buffer, colours); }),
        list(plan.tensors, [&](const Tensor& tensor) { return tensor_json(plan, tensor, colours); }));
}

}  // namespace

std::string as_html(std::span<const Plan> plans) {
    const Colours colours(plans);
    const std::string data = tenon::format(R"({{"palette":{},"plans":{}}})", list(palette, quote),
                                           list(plans, [&](const Plan& plan) { return plan_json(plan, colours); }));
    constexpr std::string_view slot = "{DATA}";
    return std::string(page).replace(page.find(slot), slot.size(), data);
}

}  // namespace tenon::memmap
