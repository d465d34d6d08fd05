#include "models/generate.h"

#include <algorithm>
#include <chrono>

#include "models/memory/plan.h"
#include "models/tokenizer/stream_decoder.h"

namespace tenon::models {
namespace {

/// Evaluates the text's last token and at most `most_guesses` after it, and samples for as long as those hold.
std::vector<Token> choose_next(Session& session, Sampler& sampler, std::span<const Token> text, Drafter* drafter,
                               int64_t most_guesses, Generation& tally) {
    std::vector<Token> batch = drafter != nullptr ? drafter->guess(text, most_guesses, sampler) : std::vector<Token>{};
    // A small model may have more tokens than this one.
    std::ranges::replace_if(
        batch, [&](Token token) { return token >= session.model().hyperparameters().vocabulary; }, 0);
    batch.insert(batch.begin(), text.back());

    const auto start = std::chrono::steady_clock::now();
    std::vector<Token> chosen;
    session.evaluate_while(batch, [&](std::span<const float> logits) {
        const Token token = chosen.emplace_back(sampler.sample(logits));
        return chosen.size() < batch.size() && token == batch[chosen.size()] &&
               !session.model().tokenizer().ends_generation(token);
    });
    if (drafter != nullptr)
        drafter->note_check(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    tally.drafted += std::ssize(batch) - 1;
    tally.accepted += std::ssize(chosen) - 1;
    return chosen;
}

}  // namespace

std::vector<Token> encode_prompt(const Tokenizer& tokenizer, std::string_view prompt) {
    std::vector<Token> tokens = tokenizer.encode(prompt);
    const Token bos = tokenizer.vocabulary().bos;
    // A prompt that a chat template wrote has its own.
    if (tokenizer.vocabulary().add_bos && tokens.size() > 1 && tokens[1] == bos) tokens.erase(tokens.begin());
    if (!tokens.empty()) return tokens;
    require(bos != no_token, "the prompt is empty, and this model has no token that begins a text");
    return {bos};
}

Generation generate(Session& session, Sampler& sampler, int64_t limit,
                    const std::function<void(std::string_view)>& write, Drafter* drafter) {
    require(!session.logits().empty(), "there is nothing to continue: evaluate a prompt first");
    const Tokenizer& tokenizer = session.model().tokenizer();
    StreamDecoder decoder(tokenizer, /*show_special=*/true);
    const int64_t room = session.context() - session.position();
    const int64_t most = limit < 0 ? room : std::min(limit, room);
    std::vector<Token> text(session.tokens().begin(), session.tokens().end());

    Generation result;
    result.stop = most == limit ? Generation::Stop::limit : Generation::Stop::context_full;
    while (std::ssize(result.tokens) < most) {
        const int64_t guesses = std::min(session.most_drafted(), most - std::ssize(result.tokens) - 1);
        const std::vector<Token> chosen = result.tokens.empty()
                                              ? std::vector{sampler.sample(session.logits())}
                                              : choose_next(session, sampler, text, drafter, guesses, result);
        for (const Token token : chosen) {
            if (tokenizer.ends_generation(token)) {
                result.stop = Generation::Stop::end_of_text;
                return result;
            }
            result.tokens.push_back(token);
            text.push_back(token);
            write(decoder.push(token));
        }
    }
    return result;
}

void continue_prompt(const Model& model, std::string_view prompt, int64_t limit, const SamplerOptions& sampling,
                     SessionOptions options, const std::function<void(std::string_view)>& write) {
    require(limit >= 0, "`max_tokens` must not be negative");
    Sampler sampler(sampling);
    const std::vector<Token> tokens = encode_prompt(model.tokenizer(), prompt);
    options.context = std::min(model.hyperparameters().context, std::ssize(tokens) + limit);
    options.threads = require_memory(model.file(), model.weights().placement(), options);
    Session session(model, options);
    session.evaluate(tokens);
    generate(session, sampler, limit, write);
}

}  // namespace tenon::models
