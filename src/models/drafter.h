#pragma once

#include <array>
#include <optional>

#include "models/sampler.h"
#include "models/session.h"

namespace tenon::models {

/// Guesses a text's next tokens, so that one reading of the weights can check several. It learns how often its guesses
/// hold and what a batch costs, and offers only as many as should save time.
class Drafter {
public:
    /// It guesses that the text repeats itself, and also asks `small` if there is one. That must outlive it.
    explicit Drafter(Session* small = nullptr) : small_(small) {}

    /// At most `most` guesses. `text` is that of the last call and more, and `sampler` will choose its next token.
    std::vector<Token> guess(std::span<const Token> text, int64_t most, const Sampler& sampler);
    /// Notes how long it took to check a token and the guesses that were last given.
    void note_check(double seconds);

private:
    /// How often a kind of guess holds. Recent ones count most.
    class HitRate {
    public:
        explicit HitRate(double expected = 0) : expected_(expected) {}
        void note(bool hit);
        /// Moves back towards what was expected, so that a kind that is given up gets another try.
        void forget(double share);
        double value() const;

    private:
        double expected_;
        double hits_ = 0;
        double tries_ = 0;
    };

    /// The longest earlier stretch that is the same as the text's end; of equals, the latest.
    struct Repeat {
        int64_t length = 0;
        int64_t end = 0;
    };

    struct Choice {
        int64_t guesses = 0;
        /// Tokens in the time of one without guesses.
        double speed = 1;
    };

    static Repeat find_repeat(std::span<const Token> text);
    HitRate& rate_after(int64_t repeated);
    void learn(std::span<const Token> text);
    template <class Chance>
    Choice choose(int64_t most, double seconds_per_guess, Chance chance) const;
    std::vector<Token> ask_small(std::span<const Token> text, int64_t count, Sampler sampler);

    Session* small_;
    /// How much of the text it has learnt from.
    int64_t seen_ = 0;
    std::vector<Token> guessed_;
    bool guessed_by_small_ = false;
    /// By the length of the repeat: 1, 2 to 3, 4 to 7, and so on.
    std::array<HitRate, 6> repeat_rates_{HitRate(0.15), HitRate(0.3),  HitRate(0.55),
                                         HitRate(0.8),  HitRate(0.92), HitRate(0.97)};
    HitRate small_rate_{0.7};
    /// The least that batches of 1, 2, 4 and so on have taken. Only those sizes are used, so that few Programs serve.
    std::array<std::optional<double>, 8> batch_seconds_;
    std::optional<double> small_seconds_;
};

/// Throws unless the small model's tokens are the large one's.
void require_same_tokens(const Tokenizer& large, const Tokenizer& small, std::string_view small_name);

}  // namespace tenon::models
