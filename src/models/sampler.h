#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "models/tokenizer/vocabulary.h"

namespace tenon::models {

/// The filters apply in this order, with the temperature after them. The order and the defaults are llama.cpp's.
struct SamplerOptions {
    /// Keeps this many of the likeliest tokens; 0 keeps all.
    int64_t top_k = 40;
    /// Keeps the fewest tokens whose probabilities add up to this; 1 keeps all.
    float top_p = 0.95F;
    /// Keeps tokens at least this fraction as likely as the likeliest; 0 keeps all.
    float min_p = 0.05F;
    /// 0 always takes the likeliest token, and of equals the first.
    float temperature = 0.8F;
    uint64_t seed = 0;
    /// Tokens never to choose.
    std::vector<Token> banned = {};
};

/// Chooses the next token. The same seed and logits give the same choices.
class Sampler {
public:
    explicit Sampler(SamplerOptions options = {});

    /// Never chooses a token whose logit is NaN or minus infinity, and throws if that leaves none.
    Token sample(std::span<const float> logits);

private:
    struct Candidate {
        float logit;
        Token token;
        float weight;
    };

    void collect(std::span<const float> logits, size_t most, float floor);
    void keep_best(size_t count);
    void filter(float best);
    double next_uniform();

    SamplerOptions options_;
    uint64_t random_state_;
    std::vector<Candidate> candidates_;
};

}  // namespace tenon::models
