#include "models/model_file.h"

#include "base/error.h"
#include "models/architecture.h"
#include "models/integrity/quick_checks.h"

namespace tenon::models {
namespace {

Checkpoint read_headers(const std::string& path) {
    Checkpoint checkpoint = read_gguf_headers(path);
    require_weights(checkpoint, path);
    return checkpoint;
}

}  // namespace

ModelFile::ModelFile(const std::string& path)
    : checkpoint(read_headers(path)), hyperparameters(check_model(checkpoint, path)) {
    for (const StoredTensor& tensor : checkpoint.tensors) {
        require(!tensor.needs_f32() || tensor.type == GGML_TYPE_F32,
                "{}: tensor '{}' is {}, and must be f32; tenon convert mends that", path, tensor.name,
                ggml_type_name(tensor.type));
    }
}

Tokenizer ModelFile::read_tokenizer() const {
    try {
        return Tokenizer(read_vocabulary(checkpoint.metadata.get()));
    } catch (const Error& error) {
        fail("{}: {}", checkpoint.sources[0], error.what());
    }
}

}  // namespace tenon::models
