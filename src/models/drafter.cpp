#include "models/drafter.h"

#include <algorithm>
#include <bit>
#include <chrono>

namespace tenon::models {
namespace {

/// Longer repeats are no more telling.
constexpr int64_t longest_repeat = 32;
/// What each further token of a batch is taken to cost until that is measured, as a share of the first.
constexpr double usual_extra_cost = 0.25;
/// Guesses must promise this much, since changing the size of a batch takes time too.
constexpr double least_speed = 1.1;

size_t log2_of(int64_t count) {
    return std::bit_width(static_cast<uint64_t>(count)) - 1;
}

void lower(std::optional<double>& least, double seconds) {
    least = std::min(least.value_or(seconds), seconds);
}

}  // namespace

void Drafter::HitRate::note(bool hit) {
    forget(0.02);
    hits_ += hit ? 1 : 0;
    tries_ += 1;
}

void Drafter::HitRate::forget(double share) {
    hits_ *= 1 - share;
    tries_ *= 1 - share;
}

double Drafter::HitRate::value() const {
    constexpr double weight_of_expectation = 4;
    return (hits_ + weight_of_expectation * expected_) / (tries_ + weight_of_expectation);
}

Drafter::Repeat Drafter::find_repeat(std::span<const Token> text) {
    Repeat best;
    const int64_t size = std::ssize(text);
    for (int64_t end = size - 1; end > 0 && best.length < longest_repeat; --end) {
        int64_t length = 0;
        while (length < std::min(end, longest_repeat) && text[end - 1 - length] == text[size - 1 - length]) ++length;
        if (length > best.length) best = {length, end};
    }
    return best;
}

Drafter::HitRate& Drafter::rate_after(int64_t repeated) {
    return repeat_rates_[log2_of(std::min(repeated, longest_repeat))];
}

void Drafter::learn(std::span<const Token> text) {
    // What a repeat would have guessed is known for nothing, whether or not it was offered.
    for (int64_t next = seen_; seen_ > 0 && next < std::ssize(text); ++next) {
        const Repeat repeat = find_repeat(text.first(next));
        if (repeat.length > 0) rate_after(repeat.length).note(text[repeat.end] == text[next]);
        if (guessed_by_small_ && next - seen_ < std::ssize(guessed_)) {
            small_rate_.note(guessed_[next - seen_] == text[next]);
        } else {
            small_rate_.forget(0.01);
        }
    }
    seen_ = std::ssize(text);
}

/// `chance(i)` is that of guess i holding if those before it do.
template <class Chance>
Drafter::Choice Drafter::choose(int64_t most, double seconds_per_guess, Chance chance) const {
    Choice best{0, least_speed};
    if (!batch_seconds_[0]) return best;
    const double single = *batch_seconds_[0];
    double all_hold = 1;
    double tokens = 1;
    for (int64_t guesses = 1; guesses <= most && log2_of(guesses + 1) < batch_seconds_.size(); ++guesses) {
        all_hold *= chance(guesses - 1);
        tokens += all_hold;
        if (!std::has_single_bit(static_cast<uint64_t>(guesses + 1))) continue;
        const auto count = static_cast<double>(guesses);
        const double checking = batch_seconds_[log2_of(guesses + 1)].value_or(single * (1 + usual_extra_cost * count));
        const double speed = tokens * single / (checking + seconds_per_guess * count);
        if (speed > best.speed) best = {guesses, speed};
    }
    return best;
}

std::vector<Token> Drafter::guess(std::span<const Token> text, int64_t most, const Sampler& sampler) {
    learn(text);
    const Repeat repeat = find_repeat(text);
    const Choice repeated =
        choose(repeat.length > 0 ? most : 0, 0, [&](int64_t i) { return rate_after(repeat.length + i).value(); });
    const Choice asked = choose(small_ != nullptr ? std::min(most, small_->context() - seen_) : 0,
                                small_seconds_.value_or(0), [&](int64_t /*i*/) { return small_rate_.value(); });
    guessed_by_small_ = asked.speed > repeated.speed;
    if (guessed_by_small_) return guessed_ = ask_small(text, asked.guesses, sampler);

    guessed_.clear();
    // A repeat that reaches the end of the text goes on into the guesses.
    for (int64_t at = repeat.end; std::ssize(guessed_) < repeated.guesses; ++at)
        guessed_.push_back(at < seen_ ? text[at] : Token{guessed_[at - seen_]});
    return guessed_;
}

void Drafter::note_check(double seconds) {
    lower(batch_seconds_[log2_of(std::ssize(guessed_) + 1)], seconds);
}

/// With the same random numbers as the large model will get, it is likelier to choose the same.
std::vector<Token> Drafter::ask_small(std::span<const Token> text, int64_t count, Sampler sampler) {
    const int64_t vocabulary = small_->model().hyperparameters().vocabulary;
    std::vector<Token> known(text.begin(), text.end());
    std::ranges::replace_if(
        known, [&](Token token) { return token >= vocabulary; }, 0);
    // The last token is always evaluated, for its logits.
    const auto kept = std::ranges::mismatch(small_->tokens(), std::span(known).first(known.size() - 1)).in1 -
                      small_->tokens().begin();
    small_->rewind(kept);
    std::vector<Token> guesses;
    for (std::span<const Token> fresh = std::span(known).subspan(kept); std::ssize(guesses) < count;
         fresh = {&guesses.back(), 1}) {
        const auto start = std::chrono::steady_clock::now();
        const std::span<const float> logits = small_->evaluate(fresh);
        if (guesses.empty()) small_->remember_state();
        guesses.push_back(sampler.sample(logits));
        if (guesses.size() > 1 || kept + 1 == seen_)
            lower(small_seconds_, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    return guesses;
}

void require_same_tokens(const Tokenizer& large, const Tokenizer& small, std::string_view small_name) {
    const Vocabulary& ours = large.vocabulary();
    const Vocabulary& theirs = small.vocabulary();
    // The sizes of a family pad their vocabularies differently, and name different special tokens.
    for (size_t id = 0; id < std::min(ours.tokens.size(), theirs.tokens.size()); ++id) {
        require(
            ours.kinds[id] != TokenKind::normal || ours.tokens[id] == theirs.tokens[id],
            "{} cannot draft for this model: its token {} is '{}', not '{}'. Choose a smaller model of the same family",
            small_name, id, theirs.tokens[id], ours.tokens[id]);
    }
}

}  // namespace tenon::models
