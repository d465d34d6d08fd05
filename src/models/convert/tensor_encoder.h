#pragma once

#include <functional>

#include "base/thread_pool.h"
#include "models/checkpoint/checkpoint.h"

namespace tenon::models {

/// Changes tensors' types on several threads, a slab of rows at a time. The bytes do not depend on the thread count.
class TensorEncoder {
public:
    using Sink = std::function<void(std::span<const std::byte>)>;

    /// 0 uses all the threads that are available.
    explicit TensorEncoder(int threads) : threads_(threads > 0 ? threads : default_threads()) {}

    /// Gives `sink` the tensor's bytes in order. Throws if a value is not finite or is too large for `type`.
    void encode(const StoredTensor& tensor, ggml_type type, const Sink& sink);

private:
    int threads_;
    ThreadPool pool_;
    std::vector<std::byte> slab_;
};

}  // namespace tenon::models
