#pragma once

#include "fuzz/harness.h"
#include "models/tokenizer/stream_decoder.h"
#include "models/tokenizer/unicode.h"

namespace tenon::fuzz {

/// Whatever its files said, a tokenizer gives ids that it has, and streams valid UTF-8.
inline void use_tokenizer(const models::Tokenizer& tokenizer) {
    models::StreamDecoder decoder(tokenizer, true);
    for (const models::Token token : tokenizer.encode("<s> ab  abc's 12\n<x>e\u0301\u4E2D\xFF</s>")) {
        expect(token >= 0 && static_cast<size_t>(token) < tokenizer.size(), "every token is in the vocabulary");
        const std::string text = decoder.push(token);
        for (std::string_view rest = text; !rest.empty();) {
            expect(models::take_utf8_run(rest).valid, "the stream is UTF-8");
        }
        tokenizer.ends_generation(token);
    }
}

}  // namespace tenon::fuzz
