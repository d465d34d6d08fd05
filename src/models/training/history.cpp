#include "models/training/history.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"

namespace tenon::models {
namespace {

// In pixels.
constexpr double left = 56;
constexpr double right = 700;
constexpr double top = 40;
constexpr double bottom = 340;

/// From 0, in a few round steps, to at least the largest value.
struct Axis {
    Axis(double largest, double least_step) {
        const double rough = std::max(largest / 6, least_step);
        const double power = std::pow(10, std::floor(std::log10(rough)));
        const double digit = rough / power;
        step = power * (digit <= 1 ? 1 : digit <= 2 ? 2 : digit <= 5 ? 5 : 10);
        ticks = std::max(static_cast<int>(std::ceil(largest / step)), 1);
    }

    double share(double value) const { return value / (step * ticks); }

    double step;
    int ticks;
};

}  // namespace

std::string plot(const History& history) {
    float largest = 0;
    for (const auto* losses : {&history.training, &history.held_out}) {
        for (const float loss : *losses) largest = std::max(largest, loss);
    }
    const Axis steps(static_cast<double>(history.steps()), 1);
    const Axis losses(largest, 1e-4);
    const auto x = [&](double step) { return left + steps.share(step) * (right - left); };
    const auto y = [&](double loss) { return bottom - losses.share(loss) * (bottom - top); };

    std::string svg =
        R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 390" font-family="system-ui,sans-serif" )"
        R"(font-size="12" fill="#5b6575"><title>Loss by step</title><rect width="720" height="390" fill="#fff"/>)";
    const auto add_text = [&](double at_x, double at_y, const char* anchor, const std::string& text) {
        svg += tenon::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", at_x, at_y, anchor, text);
    };
    for (int tick = 0; tick <= losses.ticks; ++tick) {
        svg += tenon::format(R"(<path d="M{} {:.1f}H{}" stroke="#dde2ea"/>)", left, y(tick * losses.step), right);
        add_text(left - 8, y(tick * losses.step) + 4, "end", tenon::format("{:g}", tick * losses.step));
    }
    for (int tick = 0; tick <= steps.ticks; ++tick)
        add_text(x(tick * steps.step), bottom + 18, "middle", tenon::format("{:.0f}", tick * steps.step));
    add_text((left + right) / 2, bottom + 38, "middle", "step");
    add_text(left, top - 16, "start", "loss, in nats for each token");

    const auto add_line = [&](const char* name, const char* colour, double key_x, const std::vector<float>& values,
                              auto step_of) {
        if (values.empty()) return;
        svg += tenon::format(R"(<path d="M{} {}h20)", key_x, top - 20);
        for (size_t i = 0; i < values.size(); ++i)
            svg +=
                tenon::format("{}{:.1f} {:.1f}", i == 0 ? 'M' : 'L', x(static_cast<double>(step_of(i))), y(values[i]));
        svg += tenon::format(R"(h0" fill="none" stroke="{}" stroke-width="2" stroke-linecap="round"/>)", colour);
        add_text(key_x + 26, top - 16, "start", name);
    };
    add_line("training", "#3b74c9", right - 190, history.training, [](size_t i) { return i + 1; });
    add_line("held out", "#e07b1a", right - 85, history.held_out, [&](size_t i) { return history.held_out_steps[i]; });
    return svg + "</svg>\n";
}

}  // namespace tenon::models
