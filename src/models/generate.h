#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "models/drafter.h"
#include "models/sampler.h"
#include "models/session.h"

namespace tenon::models {

struct Generation {
    enum class Stop { end_of_text, limit, context_full };

    /// Without the token that ended the text. At `limit` and `context_full` the last one has not been evaluated: to
    /// go on, give it to the session first.
    std::vector<Token> tokens;
    Stop stop = Stop::limit;
    /// The drafter's guesses, and how many of them held.
    int64_t drafted = 0;
    int64_t accepted = 0;
};

/// Plain text as tokens, with special tokens parsed. An empty prompt becomes BOS, and throws if there is none.
std::vector<Token> encode_prompt(const Tokenizer& tokenizer, std::string_view prompt);

/// Continues from the session's logits for at most `limit` tokens, or with a negative limit until the text ends.
/// `write` gets the text as it comes, in whole characters. A drafter changes only the speed, within what
/// `session.most_drafted()` allows.
Generation generate(Session& session, Sampler& sampler, int64_t limit,
                    const std::function<void(std::string_view)>& write, Drafter* drafter = nullptr);

/// All of that in a session of its own, which holds just the prompt and `limit` tokens. Throws OutOfMemory if that
/// would not fit.
void continue_prompt(const Model& model, std::string_view prompt, int64_t limit, const SamplerOptions& sampling,
                     SessionOptions options, const std::function<void(std::string_view)>& write);

}  // namespace tenon::models
