#include "cli/launch/passed_flags.h"

#include <algorithm>
#include <cstdlib>

namespace tenon::cli {

std::optional<std::string> PassedFlags::value(Names names) const {
    for (size_t i = given_.size(); i-- > 0;) {
        std::string word = given_[i];
        // As llama.cpp reads them.
        if (word.starts_with("--")) std::ranges::replace(word, '_', '-');
        if (word.starts_with('-') && std::ranges::count(names, word) != 0)
            return i + 1 < given_.size() ? given_[i + 1] : "";
    }
    for (const char* name : names) {
        if (const char* const set = name[0] != '-' ? std::getenv(name) : nullptr) return set;
    }
    return std::nullopt;
}

void PassedFlags::add_default(Names names, const Words& values) {
    if (has(names)) return;
    added_.emplace_back(*names.begin());
    added_.insert(added_.end(), values.begin(), values.end());
}

Words PassedFlags::command(const std::string& program) const {
    Words words{program};
    words.insert(words.end(), added_.begin(), added_.end());
    words.insert(words.end(), given_.begin(), given_.end());
    return words;
}

}  // namespace tenon::cli
