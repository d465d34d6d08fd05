#include <algorithm>
#include <bit>
#include <cmath>

#include "base/format.h"
#include "memmap/captions.h"
#include "memmap/chart.h"
#include "memmap/outputs.h"

namespace tenon::memmap {
namespace {

// In pixels.
constexpr double picture_width = 960;
constexpr double margin = 20;
constexpr double axis_width = 60;
constexpr double address_height = 230;
constexpr double curve_height = 56;
constexpr double layers_height = 72;
constexpr double close_up_width = 330;
constexpr double character_width = 6.6;
/// Views are drawn where a step is at least this wide.
constexpr double legible_step = 4;
/// What is alive at the peak is at least this wide. It is often the logits, which live for one step in a thousand.
constexpr double peak_width = 6;

constexpr uint64_t close_up_steps = 32;

constexpr std::string_view style =
    "text{font:11px system-ui,sans-serif;fill:#5b6575}.plan,.buffer{font-weight:600;fill:#1b2330}"
    ".plan{font-size:17px}.buffer{font-size:14px}.caption{font-size:12px}.warning{font-size:12px;fill:#9a5b00}"
    ".end{text-anchor:end}.middle{text-anchor:middle}.name{fill:#10161f}.ground{fill:#f4f6f9}.rule{fill:#dde2ea}"
    ".edged{stroke:#fff;stroke-width:.6}.view{fill:none;stroke:#1b2330;stroke-opacity:.65}.curve{fill:#7d8ba1}"
    ".dashed{stroke:#d6293a;stroke-dasharray:4 3}.peak{fill:#d6293a}.gap{fill:#d6293a;fill-opacity:.3}";

std::string escaped(std::string_view text) {
    std::string markup;
    for (const char c : text) {
        markup += c == '<' ? "&lt;" : c == '>' ? "&gt;" : c == '&' ? "&amp;" : std::string_view(&c, 1);
    }
    return markup;
}

double text_width(std::string_view text) {
    const auto capitals = std::ranges::count_if(text, [](char c) { return c >= 'A' && c <= 'Z'; });
    return character_width * (static_cast<double>(text.size()) + 0.2 * static_cast<double>(capitals));
}

/// 1, 2 or 5 times a power of ten.
uint64_t round_interval(double least) {
    for (uint64_t power = 1;; power *= 10) {
        for (const uint64_t interval : {power, 2 * power, 5 * power}) {
            if (static_cast<double>(interval) >= least) return interval;
        }
    }
}

/// A part of the picture, showing a chart from `first` to `last` across and from 0 to `ceiling` up.
struct Frame {
    double left, top, width, height;
    double first, last, ceiling;

    double x(double value) const { return left + (std::clamp(value, first, last) - first) * scale(); }
    double y(double value) const { return bottom() - std::min(value / ceiling, 1.0) * height; }
    double scale() const { return width / (last - first); }
    double bottom() const { return top + height; }
    bool shows(const Box& box) const { return box.x1 > first && box.x0 < last; }
};

/// Those of the boxes at `x` that are narrower than `width` grow to it.
std::vector<Box> widened_at(double x, std::vector<Box> boxes, double width) {
    for (Box& box : boxes) {
        if (box.x0 < x && x < box.x1 && box.x1 - box.x0 < width) {
            box.x0 = std::max(box.x1 - width, 0.0);
            box.x1 = box.x0 + width;
        }
    }
    return boxes;
}

/// Draws from the top down.
class Picture {
public:
    explicit Picture(std::span<const Plan> plans) : colours_(plans) {
        for (const Plan& plan : plans) draw_plan(plan);
    }

    std::string svg() const {
        return tenon::format(
            R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}">)"
            "\n<style>{2}</style>\n"
            R"(<rect width="{0}" height="{1}" fill="#fff"/>)"
            "\n{3}</svg>\n",
            picture_width, y_, style, body_);
    }

private:
    void text(double x, double y, std::string_view type, std::string_view words) {
        body_ += tenon::format("<text x=\"{:.0f}\" y=\"{:.0f}\" class=\"{}\">{}</text>\n", x, y, type, escaped(words));
    }

    void line_of_text(double height, std::string_view type, std::string_view words) {
        y_ += height;
        text(margin, y_, type, words);
    }

    /// Nothing is too thin to see.
    void rectangle(double x0, double x1, double top, double bottom, std::string_view attributes,
                   std::string_view tip = "") {
        body_ += tenon::format(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" {})", x0, top,
                               std::max(x1 - x0, 0.5), std::max(bottom - top, 0.5), attributes);
        body_ += tip.empty() ? "/>\n" : tenon::format("><title>{}</title></rect>\n", escaped(tip));
    }

    void draw_plan(const Plan& plan) {
        line_of_text(32, "plan", plan.name);
        line_of_text(20, "caption", caption(plan));
        for (const std::string& warning : plan.warnings) line_of_text(18, "warning", warning);
        for (const Buffer* buffer : shown_buffers(plan)) {
            line_of_text(34, "buffer", title(*buffer));
            line_of_text(18, "caption", caption(plan, *buffer));
            if (buffer->layers.empty()) {
                draw_addresses(plan, *buffer);
            } else {
                draw_layers(plan, *buffer);
            }
            draw_legend(plan, *buffer);
        }
        y_ += margin;
    }

    void draw_boxes(const Plan& plan, const std::vector<Box>& boxes, const Frame& frame) {
        for (const Box& box : boxes) {
            const Tensor& tensor = plan.tensors[box.tensor];
            if (tensor.source || !frame.shows(box)) continue;
            const double x0 = frame.x(box.x0), x1 = frame.x(box.x1), top = frame.y(box.y1), bottom = frame.y(box.y0);
            const std::string name = label(tensor);
            rectangle(x0, x1, top, bottom,
                      tenon::format(R"(fill="{}"{})", palette[colours_.of(plan, tensor)],
                                    std::min(x1 - x0, bottom - top) > 3 ? R"( class="edged")" : ""),
                      tenon::format("{}, {}", name, Bytes{tensor.bytes.size()}));
            if (bottom - top > 13 && text_width(name) + 6 < x1 - x0) text(x0 + 4, (top + bottom) / 2 + 4, "name", name);
        }
    }

    /// A bar over the view's bytes at its step, and a line back to the start of its source.
    void draw_views(const Plan& plan, const std::vector<Box>& boxes, const Frame& frame) {
        for (const Box& box : boxes) {
            const Tensor& view = plan.tensors[box.tensor];
            if (!view.source || !frame.shows(box)) continue;
            const Tensor& source = plan.tensors[*view.source];
            body_ += tenon::format(R"(<path class="view" d="M{:.1f} {:.1f}V{:.1f}V{:.1f}H{:.1f}">)"
                                   "<title>{}, a view of {}</title></path>\n",
                                   frame.x(box.x0 + 0.5), frame.y(box.y0), frame.y(box.y1),
                                   frame.y(box.y0 + (box.y1 - box.y0) / 8), frame.x(plan.lifetime(source).begin),
                                   escaped(label(view)), escaped(label(source)));
        }
    }

    void draw_curve(const Usage& usage, const Frame& frame) {
        rectangle(frame.left, frame.left + frame.width, frame.top, frame.bottom(), R"(class="ground")");
        std::string path = tenon::format("M{} {}", frame.left, frame.bottom());
        for (auto level = usage.curve.begin(); level != usage.curve.end() && level->step < frame.last; ++level) {
            if (level + 1 != usage.curve.end() && level[1].step <= frame.first) continue;
            path += tenon::format("H{:.1f}V{:.1f}", frame.x(level->step), frame.y(level->bytes));
        }
        body_ += tenon::format("<path class=\"curve\" d=\"{}H{}V{}z\"/>\n", path, frame.x(frame.last), frame.bottom());
    }

    /// Addresses against time, and the live bytes below them.
    void draw_timeline(const Plan& plan, const Buffer& buffer, const Frame& frame) {
        const Usage& usage = buffer.usage;
        const std::vector<Box> boxes = boxes_by_address(plan, buffer);
        rectangle(frame.left, frame.left + frame.width, frame.top, frame.bottom(), R"(class="ground")");
        draw_boxes(plan, widened_at(usage.peak.step + 0.5, boxes, peak_width / frame.scale()), frame);
        if (frame.scale() >= legible_step) draw_views(plan, boxes, frame);

        const Frame curve = curve_below(frame);
        draw_curve(usage, curve);
        const double peak = frame.x(usage.peak.step + 0.5);
        const double reach = std::max(frame.scale() / 2, 2.0);
        for (const Range gap : usage.gaps) {
            rectangle(peak - reach, peak + reach, frame.y(gap.end), frame.y(gap.begin), R"(class="gap")",
                      tenon::format("a gap of {}", Bytes{gap.size()}));
        }
        body_ += tenon::format(R"(<path class="dashed" d="M{:.1f} {}V{}"/>)", peak, frame.top - 4, curve.bottom());

        const uint64_t interval = round_interval(60 / frame.scale());
        for (auto step = static_cast<uint64_t>(std::ceil(frame.first / interval)) * interval; step < frame.last;
             step += interval) {
            text(frame.x(step + 0.5), curve.bottom() + 14, "middle", describe(Grouped{step}));
        }
    }

    static Frame curve_below(Frame frame) {
        frame.top = frame.bottom() + 8;
        frame.height = curve_height;
        return frame;
    }

    /// A graph too long to show its single steps gets a close-up of the peak as well.
    void draw_addresses(const Plan& plan, const Buffer& buffer) {
        const Usage& usage = buffer.usage;
        Frame whole = {margin + axis_width,
                       y_ + 28,
                       picture_width - 2 * margin - axis_width,
                       address_height,
                       0,
                       static_cast<double>(plan.steps),
                       static_cast<double>(usage.extent)};
        if (whole.scale() < legible_step) {
            const uint64_t end = std::clamp(usage.peak.step + close_up_steps / 2, close_up_steps, plan.steps);
            Frame close_up = whole;
            close_up.left = picture_width - margin - close_up_width;
            close_up.width = close_up_width;
            close_up.first = static_cast<double>(end - close_up_steps);
            close_up.last = static_cast<double>(end);
            text(close_up.left, whole.top - 8, "", "Around the peak");
            draw_timeline(plan, buffer, close_up);
            whole.width -= close_up_width + margin;
        }
        text(whole.left, whole.top - 8, "", tenon::format("Address against {}", step_word(plan)));
        draw_timeline(plan, buffer, whole);

        const uint64_t interval = std::bit_ceil(usage.extent / 6 + 1);
        for (uint64_t address = 0; address <= usage.extent; address += interval) {
            rectangle(whole.left - 4, whole.left, whole.y(address) - 0.5, whole.y(address) + 0.5, R"(class="rule")");
            text(whole.left - 7, whole.y(address) + 4, "end", describe(Bytes{address}));
        }
        const Frame curve = curve_below(whole);
        text(whole.left - 7, curve.top + curve_height / 2 + 4, "end", "live bytes");
        y_ = curve.bottom() + 14;
    }

    void draw_layers(const Plan& plan, const Buffer& buffer) {
        const std::vector<Box> boxes = boxes_by_layer(plan, buffer);
        const Frame frame = {margin + axis_width, y_ + 10, picture_width - 2 * margin - axis_width, layers_height, 0,
                             boxes.back().x1,     1};
        draw_boxes(plan, boxes, frame);
        y_ = frame.bottom() + 14;
        text(frame.left - 7, y_, "end", "layer");
        double start = 0;
        double free_from = 0;
        for (const Layer& layer : buffer.layers) {
            const double middle = frame.x(start + layer.bytes / 2.0);
            start += layer.bytes;
            if (!layer.number || middle < free_from) continue;
            text(middle, y_, "middle", std::to_string(*layer.number));
            free_from = middle + 3 * character_width;
        }
    }

    void draw_legend(const Plan& plan, const Buffer& buffer) {
        double x = picture_width;
        const auto entry = [&](std::string_view attributes, double width, std::string_view name) {
            if (x + 14 + text_width(name) > picture_width - margin) {
                x = margin + axis_width;
                y_ += 19;
            }
            rectangle(x + 5 - width / 2, x + 5 + width / 2, y_ - 9, y_ + 1, attributes);
            text(x + 14, y_, "", name);
            x += 28 + text_width(name);
        };
        for (const auto& [colour, family] : colours_.legend(plan, buffer)) {
            entry(tenon::format(R"(fill="{}")", palette[colour]), 10, family);
        }
        if (!buffer.layers.empty()) return;
        entry(R"(class="name")", 1, "view");
        entry(R"(class="peak")", 1, "peak");
        if (!buffer.usage.gaps.empty()) entry(R"(class="gap")", 10, "gap at the peak");
    }

    Colours colours_;
    std::string body_;
    double y_ = 0;
};

}  // namespace

std::string as_svg(const Run& run) {
    const std::span<const Plan> plans = run.main_plans();
    return Picture(plans).svg();
}

}  // namespace tenon::memmap
