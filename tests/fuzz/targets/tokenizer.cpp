// A Hugging Face folder's tokenizer, in each of its forms, and its way through GGUF keys.

#include <ggml-cpp.h>

#include "fuzz/use_tokenizer.h"

namespace tenon::fuzz {

void attempt(std::string_view input) {
    put_files(input, {"tokenizer.json", "tokenizer.model", "vocab.json", "merges.txt", "added_tokens.json",
                      "tokenizer_config.json", "special_tokens_map.json", "generation_config.json", "config.json",
                      "chat_template.json", "chat_template.jinja"});
    const models::Tokenizer tokenizer(models::import_vocabulary(scratch_folder()));
    succeeds([&] { use_tokenizer(tokenizer); });

    const gguf_context_ptr keys(gguf_init_empty());
    models::write_vocabulary(tokenizer.vocabulary(), keys.get());
    size_t size = 0;
    succeeds([&] { size = models::read_vocabulary(keys.get()).tokens.size(); });
    expect(size == tokenizer.size(), "a tokenizer that was written can be read");
}

}  // namespace tenon::fuzz
