#include "models/tokenizer/tokenizer.h"

#include <ggml-cpp.h>
#include <gtest/gtest.h>

#include <functional>
#include <random>

#include "base/error.h"
#include "models/tokenizer/pre_tokenizers.h"
#include "models/tokenizer/spelling.h"
#include "models/tokenizer/stream_decoder.h"

namespace tenon::models {
namespace {

constexpr Token ab = 256, abc = 257, end_of_text = 258, custom_end = 259;

/// The ids below 256 are the bytes. No merge leads to "abc".
Vocabulary byte_vocabulary(std::string_view pre_tokenizer = "gpt-2") {
    Vocabulary vocabulary;
    for (int byte = 0; byte < 256; ++byte) vocabulary.tokens.push_back(spell_bytes(std::string(1, byte)));
    vocabulary.tokens.insert(vocabulary.tokens.end(), {"ab", "abc", "<|endoftext|>", "<stop>"});
    vocabulary.kinds.resize(end_of_text, TokenKind::normal);
    vocabulary.kinds.resize(vocabulary.tokens.size(), TokenKind::control);
    vocabulary.merges = {"a b"};
    vocabulary.word_patterns = find_pre_tokenizer(pre_tokenizer)->patterns;
    return vocabulary;
}

gguf_context_ptr written(const Vocabulary& vocabulary) {
    gguf_context_ptr gguf(gguf_init_empty());
    write_vocabulary(vocabulary, gguf.get());
    return gguf;
}

TEST(Tokenizer, AnyBytesSurviveARoundTripUnderEveryNamedSplitting) {
    std::mt19937 random(1);
    std::string text;
    for (int i = 0; i < 4000; ++i) text += i % 3 == 0 ? "ab \n7"[random() % 5] : static_cast<char>(random());
    text.append(128 << 10, ' ').append("x\xF0\x9F");
    for (const PreTokenizer& named : named_pre_tokenizers()) {
        const Tokenizer tokenizer(byte_vocabulary(named.names[0]));
        std::string decoded;
        for (const Token token : tokenizer.encode(text)) decoded += tokenizer.piece(token);
        EXPECT_TRUE(decoded == text) << named.names[0];
    }
}

TEST(Tokenizer, KnowsWhichTokensEndAGeneration) {
    Vocabulary vocabulary = byte_vocabulary();
    EXPECT_TRUE(Tokenizer(vocabulary).ends_generation(end_of_text));
    EXPECT_FALSE(Tokenizer(vocabulary).ends_generation(custom_end));
    vocabulary.other_ends = {custom_end};
    const Tokenizer tokenizer(read_vocabulary(written(vocabulary).get()));
    EXPECT_TRUE(tokenizer.ends_generation(custom_end));
    EXPECT_FALSE(tokenizer.ends_generation(ab));
    EXPECT_FALSE(tokenizer.ends_generation(no_token));
}

TEST(Tokenizer, ShowsControlTokensOnlyWhenAsked) {
    const Tokenizer tokenizer(byte_vocabulary());
    EXPECT_EQ(tokenizer.piece(custom_end), "");
    EXPECT_EQ(tokenizer.piece(custom_end, true), "<stop>");
    EXPECT_THROW(tokenizer.piece(260), Error);
    EXPECT_THROW(tokenizer.piece(no_token), Error);
}

TEST(VocabularyKeys, BorrowAStockNameOnlyIfIgnoringMergesChangesNothing) {
    const auto name_in = [](const gguf_context_ptr& gguf) {
        return std::string(gguf_get_val_str(gguf.get(), gguf_find_key(gguf.get(), "tokenizer.ggml.pre")));
    };
    Vocabulary vocabulary = byte_vocabulary("qwen2");
    vocabulary.ignore_merges = true;
    const gguf_context_ptr gguf = written(vocabulary);
    EXPECT_EQ(name_in(gguf), "tenon");
    EXPECT_EQ(Tokenizer(read_vocabulary(gguf.get())).encode("abc"), std::vector<Token>{abc});

    vocabulary.merges.emplace_back("ab c");
    EXPECT_EQ(name_in(written(vocabulary)), "qwen2");
}

TEST(VocabularyKeys, DamageIsNamed) {
    const int32_t one = 1;
    const char* lone = "ab";
    const std::pair<const char*, std::function<void(gguf_context*)>> cases[] = {
        {"no tokenizer", [](auto* gguf) { gguf_remove_key(gguf, "tokenizer.ggml.model"); }},
        {"'bert'", [](auto* gguf) { gguf_set_val_str(gguf, "tokenizer.ggml.model", "bert"); }},
        {"'novel'", [](auto* gguf) { gguf_set_val_str(gguf, "tokenizer.ggml.pre", "novel"); }},
        {"ggml.tokens has the type", [](auto* gguf) { gguf_set_val_u32(gguf, "tokenizer.ggml.tokens", 1); }},
        {"no merges", [](auto* gguf) { gguf_remove_key(gguf, "tokenizer.ggml.merges"); }},
        {"names none", [](auto* gguf) { gguf_set_val_bool(gguf, "tokenizer.ggml.add_bos_token", true); }},
        {"does not know", [](auto* gguf) { gguf_set_val_u32(gguf, "tokenizer.tenon.space_prefix", 9); }},
        {"not a pair", [&](auto* gguf) { gguf_set_arr_str(gguf, "tokenizer.ggml.merges", &lone, 1); }},
        {"260 tokens but 1 token types",
         [&](auto* gguf) { gguf_set_arr_data(gguf, "tokenizer.ggml.token_type", GGUF_TYPE_INT32, &one, 1); }},
    };
    for (const auto& [cause, damage] : cases) {
        const gguf_context_ptr gguf = written(byte_vocabulary());
        damage(gguf.get());
        std::string message;
        try {
            const Tokenizer tokenizer(read_vocabulary(gguf.get()));
        } catch (const Error& error) {
            message = error.what();
        }
        EXPECT_NE(message.find(cause), std::string::npos) << cause << " is not in: " << message;
    }
}

TEST(StreamDecoder, GivesOnlyWholeCharacters) {
    // What each byte yields, with a bar after it.
    const std::pair<std::string_view, std::string_view> cases[] = {
        {"a\u4F60\U0001F600", "a|||\u4F60||||\U0001F600|"},
        {"\xE4\xBDx", "||\uFFFDx|"},
        {"\xE4\xC3\xA9", "|\uFFFD|\u00E9|"},
        {"\x80\xFF", "\uFFFD|\uFFFD|"},
        {"\xED\xA0\x80", "|\uFFFD\uFFFD|\uFFFD|"},  // a surrogate
        {"\xE0\xA4\x95\xED\x95\x9C", "||\u0915|||\uD55C|"},
        {"\xF4\x8F\xBF\xBF", "|||\U0010FFFF|"},
    };
    const Tokenizer tokenizer(byte_vocabulary());
    for (const auto& [bytes, expected] : cases) {
        StreamDecoder decoder(tokenizer);
        std::string actual;
        for (const uint8_t byte : bytes) actual += decoder.push(byte) + "|";
        EXPECT_EQ(actual, expected);
    }
}

}  // namespace
}  // namespace tenon::models
