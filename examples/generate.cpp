// A minimal text generator:  example-generate MODEL PROMPT
// MODEL is a GGUF file, a Hugging Face folder or a hub name. The decoding loop is written out, to be changed.

#include <cstdio>
#include <exception>

#include "models/convert/convert.h"
#include "models/generate.h"
#include "models/library.h"
#include "models/tokenizer/stream_decoder.h"

using namespace tenon::models;

int main(int argc, char** argv) {
    if (argc != 3) {
        std::fprintf(stderr, "usage: %s MODEL PROMPT\n", argv[0]);
        return 2;
    }
    throw_library_errors();
    try {
        const Model model(runnable_gguf(locate_model(argv[1])));
        Session session(model);
        Sampler sampler({.temperature = 0});
        StreamDecoder decoder(model.tokenizer());

        std::vector<Token> input = encode_prompt(model.tokenizer(), argv[2]);
        for (int count = 0; count < 32; ++count) {
            const Token next = sampler.sample(session.evaluate(input));
            if (model.tokenizer().ends_generation(next)) break;
            std::fputs(decoder.push(next).c_str(), stdout);
            std::fflush(stdout);
            input = {next};
        }
        std::puts("");
    } catch (const std::exception& error) {
        std::fprintf(stderr, "%s\n", error.what());
        return 1;
    }
    return 0;
}
