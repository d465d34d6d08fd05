#include "cli/options.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <map>
#include <span>
#include <sstream>

#include "cli/terminal.h"

namespace tenon::cli {
namespace {

using Setter = std::function<void(const std::string&)>;

template <class Number>
Setter number_setter(const std::string& names, Number& value, Number least, Number most, const char* kind) {
    return [=, &value](const std::string& word) {
        const char* end = word.data() + word.size();
        const auto [stop, problem] = std::from_chars(word.data(), end, value);
        if (problem != std::errc() || stop != end || !(value >= least && value <= most)) {
            throw UsageError(tenon::format("{} takes {} from {} to {}, not '{}'", names.substr(0, names.find(',')),
                                           kind, least, most, word));
        }
    };
}

/// K, KiB and the like are powers of 1,024, and KB and the like of 1,000.
std::map<std::string, double> size_units() {
    std::map<std::string, double> units{{"b", 1}};
    for (int power = 1; const std::string prefix : {"k", "m", "g", "t"}) {
        units[prefix] = units[prefix + "ib"] = std::pow(1024, power);
        units[prefix + "b"] = std::pow(1000, power++);
    }
    return units;
}

}  // namespace

struct Options::Parser {
    CLI::App app;
    std::vector<std::string>* rest = nullptr;
    std::vector<std::string>* others = nullptr;
    /// CLI11 has no names like llama.cpp's -fa, so they are replaced by the option's long name before parsing.
    std::map<std::string, std::string> aliases;

    CLI::Option* add(const char* names, const std::string& placeholder, const Setter& set, std::string help) {
        std::vector<std::string> parts = CLI::detail::split(names, ',');
        const auto is_alias = [](const std::string& name) {
            return name.size() > 2 && name[0] == '-' && name[1] != '-';
        };
        const auto long_name =
            std::ranges::find_if(parts, [](const std::string& name) { return name.starts_with("--"); });
        for (const std::string& name : parts) {
            if (!is_alias(name)) continue;
            aliases[name] = *long_name;
            help += " (also " + name + ")";
        }
        std::erase_if(parts, is_alias);
        const auto take_last = [set](const CLI::results_t& words) {
            set(words.back());
            return true;
        };
        return app.add_option(CLI::detail::join(parts), CLI::callback_t(take_last), help)
            ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast)
            ->option_text(placeholder.empty() ? " " : placeholder);
    }

    bool takes_value(const std::string& word) {
        const CLI::Option* option = word.starts_with('-') ? app.get_option_no_throw(word) : nullptr;
        return option != nullptr && option->get_items_expected_min() > 0;
    }

    /// Also --name=value, and -n32. CLI11 would take any other -xyz for -x, and -hx for a call for help.
    bool knows(const std::string& word) {
        if (word.starts_with("--")) return app.get_option_no_throw(word.substr(0, word.find('='))) != nullptr;
        if (word.size() == 2) return app.get_option_no_throw(word) != nullptr;
        return others == nullptr && takes_value(word.substr(0, 2)) && std::isalpha(static_cast<uint8_t>(word[2])) == 0;
    }

    /// Resolves aliases, and moves to `rest` or `others` the words that belong there.
    std::vector<std::string> prepare(std::span<const std::string> words) {
        std::vector<std::string> own;
        for (auto next = words.begin(); next != words.end(); ++next) {
            const std::string word = aliases.contains(*next) ? aliases[*next] : *next;
            const bool is_flag = word.size() > 1 && word[0] == '-';
            if (word == "--" || (rest != nullptr && !is_flag)) {
                std::vector<std::string>& taker = rest != nullptr ? *rest : others != nullptr ? *others : own;
                taker.insert(taker.end(), next + (word == "--" && &taker != &own ? 1 : 0), words.end());
                break;
            }
            if (is_flag && knows(word)) {
                own.push_back(word);
                if (takes_value(word) && next + 1 != words.end()) own.push_back(*++next);
            } else if (others != nullptr) {
                others->push_back(word);
            } else if (is_flag) {
                throw UsageError(tenon::format("unknown option {}", word));
            } else {
                own.push_back(word);
            }
        }
        return own;
    }
};

Options::Options(const std::string& program, const std::string& summary, const std::string& examples)
    : parser_(std::make_unique<Parser>()) {
    parser_->app.name(program)->description(summary)->footer("Examples:\n" + examples);
    parser_->app.set_help_flag("-h,--help", "Show this help");
}

Options::~Options() = default;

void Options::text(const char* names, const char* placeholder, std::string& value, const char* help,
                   Presence presence) {
    const Setter set = [&value](const std::string& word) { value = word; };
    parser_->add(names, placeholder, set, help)->required(presence == required);
}

void Options::text(const char* names, const char* placeholder, std::optional<std::string>& value, const char* help) {
    const Setter set = [&value](const std::string& word) { value = word; };
    parser_->add(names, placeholder, set, help);
}

void Options::texts(const char* name, std::vector<std::string>& values, const char* help) {
    parser_->app.add_option(name, values, help)->required()->option_text(" ");
}

void Options::choice(const char* names, std::string& value, const std::vector<std::string>& choices, const char* help) {
    const Setter set = [names, choices, &value](const std::string& word) {
        if (std::ranges::find(choices, word) == choices.end()) {
            throw UsageError(tenon::format("{} takes one of {}, not '{}'", CLI::detail::split(names, ',')[0],
                                           CLI::detail::join(choices, ", "), word));
        }
        value = word;
    };
    parser_->add(names, CLI::detail::join(choices, "|"), set, help);
}

void Options::integer(const char* names, int64_t& value, int64_t least, int64_t most, const char* help) {
    parser_->add(names, "N", number_setter(names, value, least, most, "a whole number"), help);
}

void Options::real(const char* names, float& value, float least, float most, const char* help) {
    parser_->add(names, "X", number_setter(names, value, least, most, "a number"), help);
}

void Options::size(const char* names, std::optional<uint64_t>& value, const char* help) {
    const Setter set = [names, &value](const std::string& word) {
        std::istringstream parts(CLI::detail::to_lower(word));
        double bytes = 0;
        std::string unit = "b";
        const bool has_number = static_cast<bool>(parts >> bytes);
        std::getline(parts >> std::ws, unit);
        const std::map<std::string, double> units = size_units();
        if (units.contains(unit)) bytes *= units.at(unit);
        if (!has_number || !units.contains(unit) || !(bytes >= 0 && bytes < 0x1p63)) {
            throw UsageError(tenon::format("{} takes a size such as 8GiB or 500MB, not '{}'", names, word));
        }
        value = static_cast<uint64_t>(bytes);
    };
    parser_->add(names, "SIZE", set, help);
}

void Options::flag(const char* names, bool& value, const char* help) {
    parser_->app.add_flag_callback(
        names, [&value] { value = true; }, help);
}

void Options::rest(const char* placeholder, std::vector<std::string>& words) {
    parser_->rest = &words;
    parser_->app.get_formatter()->label("OPTIONS", std::string("OPTIONS] [--] [") + placeholder);
}

void Options::others(const std::string& placeholder, std::vector<std::string>& words) {
    parser_->others = &words;
    parser_->app.get_formatter()->label("OPTIONS", "OPTIONS] " + placeholder.substr(0, placeholder.size() - 1));
}

bool Options::parse(std::vector<std::string> words) {
    words = parser_->prepare(words);
    std::ranges::reverse(words);
    try {
        parser_->app.parse(std::move(words));
    } catch (const CLI::CallForHelp&) {
        print(parser_->app.help());
        return false;
    } catch (const CLI::ParseError& error) {
        throw UsageError(error.what());
    }
    return true;
}

}  // namespace tenon::cli
