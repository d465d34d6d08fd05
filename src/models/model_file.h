#pragma once

#include "models/checkpoint/checkpoint.h"
#include "models/hyperparameters.h"
#include "models/tokenizer/tokenizer.h"

namespace tenon::models {

/// A language model's GGUF file, of which only the header has been read and checked. The rest need not be there.
struct ModelFile {
    explicit ModelFile(const std::string& path);

    Tokenizer read_tokenizer() const;

    Checkpoint checkpoint;
    Hyperparameters hyperparameters;
};

}  // namespace tenon::models
