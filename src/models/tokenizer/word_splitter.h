#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct pcre2_real_code_8;

namespace tenon::models {

/// Cuts text into the words inside which tokens may merge.
class WordSplitter {
public:
    /// The patterns are in the dialect of tokenizer.json (Oniguruma's).
    explicit WordSplitter(const std::vector<std::string>& patterns);

    /// Each pattern in turn cuts every piece at both ends of every match, so the words join up to the text again.
    /// A run of invalid bytes is a word of its own.
    std::vector<std::string_view> split(std::string_view text) const;

private:
    std::vector<std::shared_ptr<pcre2_real_code_8>> patterns_;
};

}  // namespace tenon::models
