#include "models/generate.h"

#include "models/tokenizer/stream_decoder.h"

namespace tenon::models {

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
                    const std::function<void(std::string_view)>& write) {
    require(!session.logits().empty(), "there is nothing to continue: evaluate a prompt first");
    const Tokenizer& tokenizer = session.model().tokenizer();
    StreamDecoder decoder(tokenizer, /*show_special=*/true);
    const int64_t room = session.context() - session.position();

    Generation result;
    while (std::ssize(result.tokens) != limit) {
        if (std::ssize(result.tokens) == room) {
            result.stop = Generation::Stop::context_full;
            break;
        }
        if (!result.tokens.empty()) session.evaluate({&result.tokens.back(), 1});
        const Token token = sampler.sample(session.logits());
        if (tokenizer.ends_generation(token)) {
            result.stop = Generation::Stop::end_of_text;
            break;
        }
        result.tokens.push_back(token);
        write(decoder.push(token));
    }
    return result;
}

}  // namespace tenon::models
