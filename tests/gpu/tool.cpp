// What check.sh cannot do in the shell.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "gpu/random_model.h"

namespace {

bool compare_logits(const std::string& actual_path, const std::string& expected_path) {
    // Each device rounds activations in its own way, and that adds up over the layers. A wrong kernel gives 1.
    constexpr double tolerance = 0.15;
    std::ifstream actual(actual_path, std::ios::binary);
    std::ifstream expected(expected_path, std::ios::binary);
    const auto read = [](std::istream& file, float& value) {
        return static_cast<bool>(file.read(reinterpret_cast<char*>(&value), sizeof value));
    };
    double error = 0;
    double size = 0;
    for (float wanted = 0, found = 0; read(expected, wanted);) {
        error += std::pow(read(actual, found) ? found - wanted : wanted, 2);
        size += std::pow(wanted, 2);
    }
    const double distance = std::sqrt(error / size);
    std::printf("the logits %s with the CPU's (off by %.2f%%)\n", distance < tolerance ? "agree" : "DISAGREE",
                100 * distance);
    return distance < tolerance;
}

/// A line for each kind of step in a trace. Medians leave out the first run's compiling.
void print_profile(const std::string& trace_path) {
    std::map<std::string, std::vector<double>> durations;
    for (const auto& event : nlohmann::json::parse(std::ifstream(trace_path))) {
        if (event.at("ph") != "X") continue;
        const std::string step =
            event.at("name").get<std::string>() + "  " + event.at("args").at("operands").get<std::string>();
        durations[step].push_back(event.at("dur"));
    }
    std::multimap<double, std::string, std::greater<>> by_time;
    double total = 0;
    for (auto& [step, each] : durations) {
        std::ranges::sort(each);
        total += by_time.emplace(each[each.size() / 2] * static_cast<double>(each.size()), step)->first;
    }
    std::puts("Each step was launched and waited for alone, which costs about as much as the shortest here takes.\n");
    std::printf("%6s %7s %10s  %s\n", "share", "calls", "median us", "step and operands");
    for (const auto& [time, step] : by_time) {
        const size_t calls = durations[step].size();
        std::printf("%5.1f%% %7zu %10.1f  %s\n", 100 * time / total, calls, time / static_cast<double>(calls),
                    step.c_str());
    }
}

int run(const std::vector<std::string>& words) {
    using tenon::testing::LlamaShape;
    if (words.size() == 3 && words[0] == "compare") return compare_logits(words[1], words[2]) ? 0 : 1;
    if (words.size() == 3 && words[0] == "model") {
        write_random_model(words[1], words[2] == "tiny" ? LlamaShape{2, 128, 2, 1, 256, 512} : LlamaShape{});
    } else if (words.size() == 2 && words[0] == "profile") {
        print_profile(words[1]);
    } else {
        throw std::invalid_argument("usage: gpu_tool model PATH full|tiny | compare LOGITS EXPECTED | profile TRACE");
    }
    return 0;
}

}  // namespace

int main(int count, char** words) {
    try {
        return run({words + 1, words + count});
    } catch (const std::exception& error) {
        std::fprintf(stderr, "%s\n", error.what());
        return 1;
    }
}
