#include <nlohmann/json.hpp>

#include <functional>

#include "memmap/captions.h"
#include "memmap/chart.h"
#include "memmap/outputs.h"

namespace tenon::memmap {
namespace {

constexpr std::string_view page =
#include "page.inc"
    ;

using nlohmann::json;

template <class Items, class Write>
json list(const Items& items, const Write& write) {
    json values = json::array();
    for (const auto& item : items) values.push_back(write(item));
    return values;
}

template <class Number>
json or_null(const std::optional<Number>& number) {
    return number ? json(*number) : json();
}

json box_json(const Box& box) {
    return {box.tensor, box.x0, box.x1, box.y0, box.y1};
}

/// page/data.js names these fields.
json tensor_json(const Plan& plan, const Tensor& tensor, const Colours& colours) {
    return {label(tensor),
            tensor.op,
            tensor.type,
            tensor.shape,
            storage_names[static_cast<size_t>(tensor.storage)],
            tensor.buffer.has_value(),
            or_null(tensor.source),
            or_null(tensor.step),
            tensor.bytes.begin,
            tensor.bytes.size(),
            tensor.used.begin,
            tensor.used.end,
            colours.of(plan, tensor)};
}

json buffer_json(const Plan& plan, const Buffer& buffer, const Colours& colours) {
    const Usage& usage = buffer.usage;
    return {{"title", title(buffer)},
            {"caption", caption(plan, buffer)},
            {"role", role_names[static_cast<size_t>(buffer.role)]},
            {"extent", usage.extent},
            {"peakStep", usage.peak.step},
            {"curve", list(usage.curve,
                           [](Level level) {
                               return json{level.step, level.bytes};
                           })},
            {"gaps", list(usage.gaps,
                          [](Range gap) {
                              return json{gap.begin, gap.end};
                          })},
            {"largest", list(largest_at_peak(buffer), std::identity())},
            {"legend", list(colours.legend(plan, buffer),
                            [](const LegendEntry& entry) {
                                return json{entry.colour, entry.family};
                            })},
            {"layers", list(buffer.layers,
                            [](const Layer& layer) {
                                return json{or_null(layer.number), layer.bytes};
                            })},
            {"byLayer", list(boxes_by_layer(plan, buffer), box_json)},
            {"byAddress", list(boxes_by_address(plan, buffer), box_json)}};
}

json plan_json(const Plan& plan, const Colours& colours) {
    return {{"name", plan.name},
            {"caption", caption(plan)},
            {"runs", plan.runs},
            {"warnings", plan.warnings},
            {"stepWord", step_word(plan)},
            {"steps", plan.steps},
            {"buffers",
             list(shown_buffers(plan), [&](const Buffer* buffer) { return buffer_json(plan, *buffer, colours); })},
            {"tensors", list(plan.tensors, [&](const Tensor& tensor) { return tensor_json(plan, tensor, colours); })}};
}

json process_json(const Process& process) {
    const auto share_json = [](const Share& share) {
        return json{share.device, share.holds, share.resident, or_null(share.reserved), share.is_total};
    };
    return {{"title", process.title}, {"shares", list(process.shares, share_json)}};
}

}  // namespace

std::string as_html(const Run& run) {
    const Colours colours(run.plans);
    const json all = {{"palette", palette},
                      {"processes", list(run.processes, process_json)},
                      {"remarks", run.remarks},
                      {"plans", list(run.plans, [&](const Plan& plan) { return plan_json(plan, colours); })}};
    // Without any '<', the data cannot end the script element that holds it.
    std::string data;
    for (const char c : all.dump()) data += c == '<' ? "\\u003c" : std::string_view(&c, 1);
    constexpr std::string_view slot = "{DATA}";
    return std::string(page).replace(page.find(slot), slot.size(), data);
}

}  // namespace tenon::memmap
