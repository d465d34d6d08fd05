#include "memmap/captions.h"

#include <algorithm>

#include "base/format.h"

namespace tenon::memmap {
namespace {

std::string counted(uint64_t count, std::string_view noun) {
    return tenon::format("{} {}{}", Grouped{count}, noun, count == 1 ? "" : "s");
}

/// Gaps in a compute buffer are its cost. In the client's they are mostly tensors that this graph does not use.
uint64_t size_of(const Buffer& buffer) {
    return buffer.role == Role::compute ? buffer.usage.extent : buffer.usage.peak.bytes;
}

std::string without_memory(const Plan& plan, bool fused) {
    uint64_t count = 0;
    uint64_t bytes = 0;
    for (const Tensor& tensor : plan.tensors) {
        if (tensor.buffer || tensor.source || (tensor.storage == Storage::fused) != fused) continue;
        ++count;
        bytes += tensor.bytes.size();
    }
    if (count == 0) return "";
    return tenon::format(" {}: {} of {} in all.", fused ? "Fused away" : "In no buffer", counted(count, "tensor"),
                         Bytes{bytes});
}

std::string peak_caption(const Plan& plan, const Usage& usage) {
    std::string text =
        tenon::format("Peak of {} alive at {} {}", Bytes{usage.peak.bytes}, step_word(plan), Grouped{usage.peak.step});
    if (const uint64_t row = plan.leaves + usage.peak.step; row < plan.rows) {
        text += tenon::format(" ({})", label(plan.tensors[row]));
    }
    if (usage.gaps.empty()) return text + ", with no gaps.";
    const uint64_t free = usage.extent - usage.peak.bytes;
    return text + tenon::format(", with {} ({:.1f}%) in {}.", Bytes{free},
                                100.0 * static_cast<double>(free) / static_cast<double>(usage.extent),
                                counted(usage.gaps.size(), "gap"));
}

std::string client_caption(const Buffer& buffer) {
    std::vector<uint64_t> sizes;
    uint64_t outside = 0;
    for (const Layer& layer : buffer.layers) {
        if (layer.number) {
            sizes.push_back(layer.bytes);
        } else {
            outside = layer.bytes;
        }
    }
    std::string text = counted(buffer.tensors.size(), "tensor");
    if (!sizes.empty()) {
        const auto [least, most] = std::ranges::minmax(sizes);
        text += tenon::format(": {} of {}", counted(sizes.size(), "layer"), Bytes{least});
        if (most != least) text += tenon::format(" to {}", Bytes{most});
        if (outside != 0) text += tenon::format(", and {} outside the layers", Bytes{outside});
    }
    if (describe(Bytes{buffer.usage.extent}) == describe(Bytes{size_of(buffer)})) return text + ".";
    return text + tenon::format(". With gaps, the buffer spans {}.", Bytes{buffer.usage.extent});
}

}  // namespace

std::string describe(Bytes size) {
    if (size.value < 1024) return tenon::format("{} B", size.value);
    static constexpr std::string_view units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = static_cast<double>(size.value) / 1024;
    size_t unit = 0;
    while (value >= 1024) {
        value /= 1024;
        ++unit;
    }
    return value < 999.5 ? tenon::format("{:.3g} {}", value, units[unit])
                         : tenon::format("{:.0f} {}", value, units[unit]);
}

std::string_view step_word(const Plan& plan) {
    return plan.inferred ? "row" : "node";
}

std::string label(const Tensor& tensor) {
    if (!tensor.name.empty()) return tensor.name;
    return tensor.op.empty() ? "unnamed" : "unnamed " + tensor.op;
}

std::string caption(const Plan& plan) {
    uint64_t total = 0;
    const std::vector<const Buffer*> buffers = shown_buffers(plan);
    for (const Buffer* buffer : buffers) total += size_of(*buffer);
    return tenon::format("{} in {}; {}{}.{}{}", Bytes{total}, counted(buffers.size(), "buffer"),
                         counted(plan.rows, "tensor"),
                         plan.inferred ? "" : ", " + counted(plan.rows - plan.leaves, "node"),
                         without_memory(plan, true), without_memory(plan, false));
}

std::string title(const Buffer& buffer) {
    return tenon::format("{} {}: {}", buffer.name, role_names[static_cast<size_t>(buffer.role)],
                         Bytes{size_of(buffer)});
}

std::string caption(const Plan& plan, const Buffer& buffer) {
    return buffer.role == Role::compute ? peak_caption(plan, buffer.usage) : client_caption(buffer);
}

std::vector<const Buffer*> shown_buffers(const Plan& plan) {
    std::vector<const Buffer*> shown;
    for (const Role role : {Role::compute, Role::cache, Role::weights, Role::client}) {
        for (const Buffer& buffer : plan.buffers) {
            if (buffer.role == role && buffer.usage.extent > 0) shown.push_back(&buffer);
        }
    }
    return shown;
}

std::span<const size_t> largest_at_peak(const Buffer& buffer) {
    const std::span<const size_t> all = buffer.usage.at_peak;
    return all.first(std::min<size_t>(all.size(), buffer.role == Role::compute ? 8 : 3));
}

}  // namespace tenon::memmap
