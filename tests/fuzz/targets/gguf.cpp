// A GGUF file: its header, what is said of other files, and the model and tokenizer in its keys, as far as a plan.

#include "fuzz/use_tokenizer.h"
#include "gguf/reader.h"
#include "gguf/writer.h"
#include "models/integrity/quick_checks.h"
#include "models/integrity/verify.h"
#include "models/memory/plan.h"

namespace tenon::fuzz {
namespace {

gguf::Header header_in(std::string_view bytes) {
    gguf::Input input("the input", std::as_bytes(std::span(bytes)));
    return gguf::read_header(input);
}

std::string bytes_of(const gguf::Header& header) {
    std::string bytes;
    gguf::write_header(header,
                       [&](const void* part, size_t count) { bytes.append(static_cast<const char*>(part), count); });
    return bytes;
}

}  // namespace

void attempt(std::string_view input) {
    const std::string path = put_file("model.gguf", input);
    ggml_context* tensors = nullptr;
    gguf_free(gguf_init_from_file(path.c_str(), {.no_alloc = false, .ctx = &tensors}));
    ggml_free(tensors);

    const gguf::Header header = header_in(input);
    // The padding is written out, and may be 2 GiB.
    if (header.alignment() <= 1 << 16) {
        const std::string written = bytes_of(header);
        expect(succeeds([&] { expect(bytes_of(header_in(written)) == written, "a header survives being written"); }),
               "a header that was written can be read");
    }

    succeeds([&] {
        models::Checkpoint checkpoint = models::read_checkpoint(path);
        models::verify(checkpoint);
        models::map_whole(checkpoint);
    });
    const models::ModelFile file(path);
    succeeds([&] { use_tokenizer(file.read_tokenizer()); });
    const models::MemoryUse use = models::plan_memory(file, {}, {.context = 0, .threads = 1});
    expect(use.total() < uint64_t{1} << 62, "no size wraps round");
}

}  // namespace tenon::fuzz
