#include "models/convert/tensor_encoder.h"

#include <algorithm>
#include <atomic>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <mutex>

#include "base/error.h"

namespace tenon::models {
namespace {

constexpr int64_t slab_elements_per_thread = 1 << 20;
constexpr int64_t largest_slab_elements = 1 << 24;

/// Encodes single rows of one tensor. Each thread has its own.
class RowEncoder {
public:
    RowEncoder(const StoredTensor& tensor, ggml_type type)
        : tensor_(tensor),
          type_(type),
          columns_(tensor.shape.rank() == 1 ? tensor.rewrite.outputs : tensor.rewrite.inputs),
          stored_(ggml_row_size(tensor.type, tensor.shape.row_length())),
          values_(tensor.shape.row_length()) {}

    void encode(int64_t row, std::byte* output) {
        // Copied first, because safetensors data need not be aligned.
        std::memcpy(stored_.data(), &tensor_.bytes[tensor_.rewrite.outputs.source(row) * stored_.size()],
                    stored_.size());
        if (tensor_.type == GGML_TYPE_F32) {
            std::memcpy(values_.data(), stored_.data(), stored_.size());
        } else {
            ggml_get_type_traits(tensor_.type)->to_float(stored_.data(), values_.data(), std::ssize(values_));
        }
        const bool changed = rewrite_values();
        check_range();
        if (type_ == tensor_.type && !changed) {
            std::memcpy(output, stored_.data(), stored_.size());
        } else {
            ggml_quantize_chunk(type_, values_.data(), output, 0, 1, std::ssize(values_), nullptr);
        }
    }

private:
    bool rewrite_values() {
        const Rewrite::Function function = tensor_.rewrite.function;
        if (function == Rewrite::Function::none && !columns_.moves()) return false;
        const std::vector<float> original = values_;
        for (int64_t i = 0; i < std::ssize(values_); ++i) {
            values_[i] = original[columns_.source(i)];
            if (function == Rewrite::Function::plus_one) values_[i] += 1;
            if (function == Rewrite::Function::negated_exp) values_[i] = -std::exp(values_[i]);
        }
        return true;
    }

    void check_range() const {
        // The quantised types keep their scales and offsets as F16.
        const bool wide = type_ == GGML_TYPE_F32 || type_ == GGML_TYPE_BF16 || type_ == tensor_.type;
        const float largest = wide ? FLT_MAX : 65504;
        for (const float value : values_) {
            if (std::abs(value) <= largest) continue;
            require(std::isfinite(value), "tensor '{}' holds the value {}; the model is damaged", tensor_.name, value);
            fail("tensor '{}' holds the value {}, too large for {}; use bf16 or f32", tensor_.name, value,
                 ggml_type_name(type_));
        }
    }

    const StoredTensor& tensor_;
    ggml_type type_;
    Rewrite::Interleave columns_;
    std::vector<std::byte> stored_;
    std::vector<float> values_;
};

}  // namespace

void TensorEncoder::encode(const StoredTensor& tensor, ggml_type type, const Sink& sink) {
    const int64_t length = tensor.shape.row_length();
    const int64_t rows = tensor.shape.elements() / length;
    const size_t row_size = ggml_row_size(type, length);
    const int64_t slab_rows = 1 + std::min(slab_elements_per_thread * threads_, largest_slab_elements) / length;

    for (int64_t first = 0; first < rows; first += slab_rows) {
        const int64_t count = std::min(slab_rows, rows - first);
        slab_.resize(count * row_size);

        std::atomic<int64_t> next = 0;
        std::once_flag first_failure;
        std::exception_ptr failure;
        pool_.run(threads_, [&](int) {
            try {
                RowEncoder encoder(tensor, type);
                for (int64_t row = next++; row < count; row = next++)
                    encoder.encode(first + row, &slab_[row * row_size]);
            } catch (...) {
                std::call_once(first_failure, [&] { failure = std::current_exception(); });
            }
        });
        if (failure) std::rethrow_exception(failure);
        sink(slab_);
    }
}

}  // namespace tenon::models
