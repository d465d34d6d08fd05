#include "models/session.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <numeric>

#include "models/architecture.h"
#include "models/drafter.h"
#include "models/memory/plan.h"

namespace tenon::models {
namespace {

void write_model(const std::string& path, const char* architecture) {
    Vocabulary vocabulary;
    vocabulary.model = TokenizerModel::sentencepiece;
    for (int byte = 0; byte < 256; ++byte) vocabulary.tokens.push_back(tenon::format("<0x{:02X}>", byte));
    vocabulary.kinds.assign(256, TokenKind::byte);
    vocabulary.scores.assign(256, 0);

    Hyperparameters model;
    model.architecture = &find_architecture(architecture);
    model.layers = model.heads = model.kv_heads = 2;
    model.embedding = model.feed_forward = model.head_size = model.rope.dimensions = 32;
    model.vocabulary = model.context = 256;
    model.norm_epsilon = 1e-5;
    if (model.architecture->recurrent_mixer != nullptr) {
        model.delta_net = {.period = 2, .key_heads = 1, .value_heads = 2, .head_size = 16, .taps = 4};
    }

    const gguf_context_ptr gguf(gguf_init_empty());
    write_hyperparameters(model, gguf.get());
    write_vocabulary(vocabulary, gguf.get());
    const ggml_context_ptr context(ggml_init({1 << 20, nullptr, false}));
    double angle = 0;
    for (const Weight& weight : list_weights(model)) {
        if (weight.presence == Weight::optional) continue;
        ggml_tensor* tensor = ggml_new_tensor(context.get(), GGML_TYPE_F32, 2, weight.shape.extents.data());
        for (float& value : std::span(static_cast<float*>(tensor->data), weight.shape.elements())) {
            ++angle;
            value = static_cast<float>(std::sin(angle * angle) / 2);
            if (weight.name.ends_with("ssm_a")) value = -0.1F;
        }
        gguf_add_tensor(gguf.get(), ggml_set_name(tensor, weight.name.c_str()));
    }
    ASSERT_TRUE(gguf_write_to_file(gguf.get(), path.c_str(), false));
}

Model tiny_model(const char* architecture = "qwen3",
                 const std::function<void(const ModelFile&)>& before_loading = nullptr) {
    const std::string path = testing::TempDir() + tenon::format("tenon-session-{}.gguf", getpid());
    write_model(path, architecture);
    if (before_loading) before_loading(ModelFile(path));
    Model model(path);
    unlink(path.c_str());
    return model;
}

std::vector<float> evaluate(Session& session, const std::vector<Token>& tokens) {
    const std::span<const float> logits = session.evaluate(tokens);
    return {logits.begin(), logits.end()};
}

TEST(Session, RewindingForgets) {
    const Model model = tiny_model();
    Session direct(model);
    Session detour(model);
    evaluate(direct, {1, 2, 3});
    evaluate(detour, {1, 2, 3});
    const std::vector<float> other = evaluate(detour, {9, 8, 7, 5});
    detour.rewind(3);
    EXPECT_TRUE(detour.logits().empty());

    const std::vector<float> expected = evaluate(direct, {4, 5});
    EXPECT_EQ(evaluate(detour, {4, 5}), expected);
    EXPECT_NE(other, expected);
    EXPECT_THROW(detour.rewind(6), Error);
}

TEST(Session, WithRecurrentLayersRewindsOnlyToTheStart) {
    const Model model = tiny_model("qwen35");
    Session session(model);
    evaluate(session, {1, 2, 3});
    const std::vector<float> expected = evaluate(session, {4, 5});

    session.rewind(0);
    evaluate(session, {1, 2, 3});
    EXPECT_THROW(session.rewind(2), Error);
    session.rewind(3);
    EXPECT_EQ(evaluate(session, {4, 5}), expected);
}

TEST(Session, WithRecurrentLayersNeverGoesOnFromAHalfChangedState) {
    const Model model = tiny_model("qwen35");
    std::atomic<int> polls_left = INT32_MAX;
    Session session(model, {.batch = 2, .cancelled = [&] { return polls_left-- <= 0; }});
    evaluate(session, {1, 2, 3});
    const std::vector<float> expected = evaluate(session, {4});

    session.rewind();
    evaluate(session, {1, 2, 3});
    polls_left = 1;
    EXPECT_THROW(evaluate(session, {7, 8, 9}), Cancelled);
    polls_left = INT32_MAX;
    EXPECT_THROW(evaluate(session, {4}), Error);

    session.rewind();
    evaluate(session, {1, 2, 3});
    polls_left = 0;
    EXPECT_THROW(evaluate(session, {4}), Cancelled);
    polls_left = 1;
    EXPECT_EQ(evaluate(session, {4}), expected) << "a single token is cancelled before it begins, or not at all";
}

class EachKindOfSession : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Session, EachKindOfSession, testing::Values("qwen3", "qwen35"));

TEST_P(EachKindOfSession, KeepsTheGuessesThatHoldWithTheBitsOfOneTokenAtATime) {
    const Model model = tiny_model(GetParam().c_str());
    const std::vector<Token> batch = {4, 5, 6, 7};
    for (size_t kept = 1; kept <= batch.size(); ++kept) {
        Session plain(model);
        Session drafted(model, {.drafted = 3});
        evaluate(plain, {1, 2, 3});
        evaluate(drafted, {1, 2, 3});
        size_t seen = 0;
        drafted.evaluate_while(batch, [&](std::span<const float> logits) {
            EXPECT_TRUE(std::ranges::equal(logits, evaluate(plain, {batch[seen]})));
            return ++seen < kept;
        });
        EXPECT_EQ(seen, kept);
        EXPECT_TRUE(std::ranges::equal(drafted.tokens(), plain.tokens()));
        EXPECT_TRUE(std::ranges::equal(drafted.logits(), plain.logits()));
        EXPECT_EQ(evaluate(drafted, {9}), evaluate(plain, {9}));
    }
}

TEST_P(EachKindOfSession, RewindsToAnyTokenSinceItRememberedItsState) {
    const Model model = tiny_model(GetParam().c_str());
    Session session(model, {.drafted = 1});
    evaluate(session, {1, 2});
    session.remember_state();
    evaluate(session, {3});
    const std::vector<float> expected = evaluate(session, {4});
    evaluate(session, {8, 9});
    session.rewind(3);
    EXPECT_EQ(evaluate(session, {4}), expected);
}

TEST(Drafter, GuessesALongRepeatAndGivesUpOnGuessesThatCostTooMuch) {
    std::vector<Token> text(60);
    std::iota(text.begin(), text.end(), 0);
    Drafter drafter;
    const Sampler sampler;
    EXPECT_TRUE(drafter.guess(text, 3, sampler).empty());
    drafter.note_check(1);
    for (Token token = 0; token < 40; ++token) text.push_back(token);
    EXPECT_EQ(drafter.guess(text, 3, sampler), (std::vector<Token>{40, 41, 42}));
    drafter.note_check(5);
    EXPECT_EQ(drafter.guess(text, 3, sampler), std::vector<Token>{40});
    drafter.note_check(2);
    EXPECT_TRUE(drafter.guess(text, 3, sampler).empty());
}

TEST_P(EachKindOfSession, WorksAgainAfterBeingCancelledAtAnyPoll) {
    const Model model = tiny_model(GetParam().c_str());
    const std::vector<Token> tokens = {1, 2, 3, 4, 5};
    std::atomic<int> polls_left = INT32_MAX;
    Session session(model, {.batch = 2, .cancelled = [&] { return polls_left-- <= 0; }});
    const std::vector<float> expected = evaluate(session, tokens);

    int cancellations = 0;
    for (bool finished = false; !finished;) {
        session.rewind();
        evaluate(session, {9, 9, 9, 9, 9});
        session.rewind();
        polls_left = cancellations;
        try {
            session.evaluate(tokens);
            finished = true;
        } catch (const Cancelled&) {
            ++cancellations;
            ASSERT_EQ(session.position(), 0);
            polls_left = INT32_MAX;
            ASSERT_EQ(evaluate(session, tokens), expected);
        }
    }
    EXPECT_GT(cancellations, 3) << "the back end should poll too, not only the loop over three batches";
}

TEST(Session, KeepsToItsPlanWithBatchesOfEverySizeAndRewinds) {
    for (const bool flash_attention : {true, false}) {
        const SessionOptions options = {.context = 4200, .batch = 24, .threads = 1, .flash_attention = flash_attention};
        MemoryUse planned;
        const Model model =
            tiny_model("qwen3", [&](const ModelFile& file) { planned = plan_memory(file, {}, options); });
        Session session(model, options);
        for (int64_t position = options.context - options.batch; position > 0; position -= 1000) {
            if (session.position() == 0) session.evaluate(std::vector<Token>(position, 7));
            for (int64_t count = 1; count <= options.batch; ++count) {
                session.rewind(position);
                session.evaluate(std::vector<Token>(count, 9));
            }
        }
        EXPECT_EQ(session.memory(), planned);
    }
}

TEST(Session, RefusesTokensThatItCannotTake) {
    const Model model = tiny_model();
    Session session(model, {.context = 3});
    for (const std::vector<Token>& tokens : {std::vector<Token>{}, {256}, {1, -1}, {1, 2, 3, 4}}) {
        EXPECT_THROW(session.evaluate(tokens), Error);
    }
    evaluate(session, {1, 2, 3});
    EXPECT_THROW(evaluate(session, {4}), Error);
    EXPECT_EQ(session.position(), 3);
}

}  // namespace
}  // namespace tenon::models
