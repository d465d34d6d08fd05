#include "base/format.h"
#include "memmap/captions.h"
#include "memmap/outputs.h"

namespace tenon::memmap {
namespace {

std::string tensor_line(const Plan& plan, const Tensor& tensor) {
    std::string line = tenon::format("  {:>10}  {:<28}", Bytes{tensor.bytes.size()}, label(tensor));
    if (!plan.inferred) line += tenon::format("  {:<14} {:<5} {:<18}", tensor.op, tensor.type, tensor.shape);
    if (tensor.storage != Storage::client) {
        const auto [first, end] = tensor.used;
        line += end == first + 1 ? tenon::format("  {} {}", step_word(plan), Grouped{first})
                                 : tenon::format("  {}s {} to {}", step_word(plan), Grouped{first}, Grouped{end - 1});
    }
    line.erase(line.find_last_not_of(' ') + 1);
    return line + "\n";
}

std::string process_table(const Process& process) {
    const auto row = [](std::string_view device, std::string_view holds, std::string_view resident,
                        std::string_view reserved) {
        std::string line = tenon::format("  {:<10} {:<20} {:>10} {:>10}", device, holds, resident, reserved);
        return line.erase(line.find_last_not_of(' ') + 1) + "\n";
    };
    std::string text = process.title + "\n" + row("", "", "resident", "reserved");
    for (const Share& share : process.shares) {
        text += row(share.device, share.holds, describe(Bytes{share.resident}),
                    share.reserved ? describe(Bytes{*share.reserved}) : "");
    }
    return text;
}

}  // namespace

std::string as_summary(const Run& run) {
    std::string text;
    for (const Process& process : run.processes) text += (text.empty() ? "" : "\n") + process_table(process);
    for (const std::string& remark : run.remarks) text += remark + "\n";
    for (const Plan& plan : run.main_plans()) {
        text += tenon::format("{}{}: {}\n", text.empty() ? "" : "\n", plan.name, caption(plan));
        for (const std::string& warning : plan.warnings) text += warning + "\n";
        for (const Buffer* buffer : shown_buffers(plan)) {
            text += tenon::format("\n{}\n  {}\n", title(*buffer), caption(plan, *buffer));
            const std::span<const size_t> largest = largest_at_peak(*buffer);
            for (const size_t index : largest) text += tensor_line(plan, plan.tensors[index]);
            if (const size_t others = buffer->usage.at_peak.size() - largest.size(); others > 0) {
                text += tenon::format("  {:>10}  and {} more\n", "", Grouped{others});
            }
        }
    }
    return text;
}

}  // namespace tenon::memmap
