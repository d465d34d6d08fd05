#include "models/model.h"

#include "models/integrity/quick_checks.h"

namespace tenon::models {
namespace {

ModelFile with_data(ModelFile file) {
    map_whole(file.checkpoint);
    return file;
}

}  // namespace

Model::Model(const std::string& path, const std::string& device) : Model(ModelFile(path), {.device = device}) {}

Model::Model(ModelFile file, const Placement& placement, std::optional<Tokenizer> tokenizer,
             const UploadProgress& progress)
    : file_(with_data(std::move(file))),
      tokenizer_(tokenizer ? std::move(*tokenizer) : file_.read_tokenizer()),
      weights_(file_, placement, Backing::real, progress) {}

}  // namespace tenon::models
