#include "memmap/run.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/folders.h"
#include "memmap/names.h"

namespace tenon::memmap {
namespace {

using nlohmann::json;

/// A server makes a plan for each length of prompt, and a page with hundreds would be slow to open.
constexpr size_t most_plans = 12;

/// The files named STEM, a number and ENDING, in the order of those numbers.
std::vector<std::string> numbered_files(const std::string& folder, std::string_view stem, std::string_view ending) {
    std::vector<std::string> names = names_in(folder);
    std::erase_if(names, [&](const std::string& name) {
        const size_t after = name.find_first_not_of("0123456789", stem.size());
        return !name.starts_with(stem) || after == std::string::npos || after == stem.size() ||
               name.substr(after) != ending;
    });
    std::ranges::stable_sort(names, {}, &std::string::size);
    return names;
}

Plan read_analysed(const std::string& path, const std::string& name, const ReadText& read_text) {
    Plan plan = read_plan(read_text(path), name);
    analyse(plan);
    return plan;
}

std::vector<Share> shares_in(const json& record) {
    std::vector<std::string> devices;
    for (const json& buffer : record.at("buffers")) {
        if (std::ranges::count(devices, buffer.at("device").get<std::string>()) == 0)
            devices.push_back(buffer.at("device"));
    }
    if (std::ranges::count(devices, "CPU") == 0) devices.emplace_back("CPU");
    std::vector<Share> shares;
    for (const std::string& device : devices) {
        Share total{printable(device), "total", 0, 0, true};
        for (const char* holds : {"weights", "caches", "compute"}) {
            Share share{total.device, holds, 0};
            for (const json& buffer : record.at("buffers")) {
                if (buffer.at("device") != device || buffer.at("holds") != holds) continue;
                *share.reserved += buffer.at("reserved").get<uint64_t>();
                share.resident += buffer.at("resident").get<uint64_t>();
            }
            *total.reserved += *share.reserved;
            total.resident += share.resident;
            if (share.reserved > 0) shares.push_back(share);
        }
        if (const uint64_t peak = record.at("peak_resident"); device == "CPU" && peak > total.resident) {
            shares.push_back({total.device, "rest of the process", std::nullopt, peak - total.resident});
            total.resident = peak;
        }
        shares.push_back(total);
    }
    return shares;
}

uint64_t compute_bytes(const Plan& plan) {
    uint64_t bytes = 0;
    for (const Buffer& buffer : plan.buffers) bytes += buffer.role == Role::compute ? buffer.usage.extent : 0;
    return bytes;
}

void keep_the_most_telling(std::vector<Plan>& plans) {
    std::ranges::stable_sort(plans, std::greater(),
                             [](const Plan& plan) { return std::pair(plan.runs, compute_bytes(plan)); });
    const auto largest = std::ranges::max_element(
        plans, {}, [](const Plan& plan) { return std::pair(plan.runs > 0, compute_bytes(plan)); });
    std::rotate(plans.begin(), largest, largest + 1);
    if (plans.size() > most_plans) plans.resize(most_plans);
}

Run read_folder(const std::string& folder, const ReadText& read_text) {
    Run run;
    std::map<std::string, uint64_t> runs;
    for (const std::string& name : numbered_files(folder, "run", ".json")) {
        const std::string path = fs::path(folder) / name;
        try {
            const json record = json::parse(read_text(path));
            const Process process{format("{} ({})", printable(record.at("program").get<std::string>()), name),
                                  shares_in(record)};
            run.processes.insert(run.processes.begin(), process);
            for (const json& plan : record.at("plans")) runs[plan.at("file")] += plan.at("runs").get<uint64_t>();
        } catch (const json::exception& error) {
            fail("{} is not a record of a run: {}", path, error.what());
        }
    }
    const std::vector<std::string> files = numbered_files(folder, "allocs", ".csv");
    require(!files.empty() || !run.processes.empty(),
            "{0} has no allocs0.csv or the like. tenon run --map {0} writes them, and so do chat, serve and exec",
            folder);
    for (const std::string& name : files) {
        Plan& plan = run.plans.emplace_back(
            read_analysed(fs::path(folder) / name, (fs::path(folder) / name).string(), read_text));
        plan.name = name;
        plan.runs = runs[name];
        if (!run.processes.empty())
            plan.name += plan.runs == 0   ? ": only reserved"
                         : plan.runs == 1 ? ": ran once"
                                          : format(": ran {} times", Grouped{plan.runs});
        keep_the_most_telling(run.plans);
    }
    if (run.processes.empty())
        run.remarks.emplace_back("The folder has no record of a run, so these plans may only have been reserved.");
    if (files.size() > run.plans.size()) {
        run.remarks.push_back(
            format("Of {} plans, these are the largest and those that ran most. Name a file to see another.",
                   Grouped{files.size()}));
    }
    return run;
}

}  // namespace

Run read_run(const std::vector<std::string>& paths, const ReadText& read_text) {
    if (paths.size() == 1 && is_folder(paths[0])) return read_folder(paths[0], read_text);
    Run run;
    for (const std::string& path : paths) {
        require(!is_folder(path), "{} is a folder; name one folder alone, or files", path);
        run.plans.push_back(read_analysed(path, path == "-" ? "stdin" : path, read_text));
    }
    return run;
}

}  // namespace tenon::memmap
