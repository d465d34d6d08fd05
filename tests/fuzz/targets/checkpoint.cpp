// A Hugging Face folder's config.json, safetensors files and their index.

#include "fuzz/harness.h"
#include "models/architecture.h"
#include "models/checkpoint/safetensors.h"
#include "models/integrity/quick_checks.h"

namespace tenon::fuzz {
namespace {

void check_extents(const models::Checkpoint& checkpoint) {
    for (const models::StoredTensor& tensor : checkpoint.tensors) {
        expect(tensor.bytes.size() == tensor.size(), "a tensor has the bytes of its shape");
        if (tensor.name == "rope_freqs.weight") continue;
        const std::span<const std::byte> file = checkpoint.files.at(tensor.file).bytes();
        expect(tensor.bytes.begin() >= file.begin() && tensor.bytes.end() <= file.end(), "a tensor lies in its file");
    }
}

}  // namespace

void attempt(std::string_view input) {
    put_files(input,
              {"config.json", "model.safetensors", "model.safetensors.index.json", "1.safetensors", "2.safetensors"});
    put_file("tokenizer.json", R"({"pre_tokenizer": {"type": "ByteLevel", "use_regex": false},
                                   "model": {"vocab": {"a": 0}, "merges": []}})");
    succeeds([] {
        models::Checkpoint weights;
        models::add_safetensors(weights, scratch_folder(), {});
        check_extents(weights);
    });
    models::Checkpoint checkpoint = models::read_checkpoint(scratch_folder());
    check_extents(checkpoint);
    expect(succeeds([&] { models::check_model(checkpoint, "the folder"); }), "a folder's conversion can be opened");
    models::map_whole(checkpoint);
}

}  // namespace tenon::fuzz
