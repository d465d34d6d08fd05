#include "models/training/adapter.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/arithmetic.h"
#include "base/error.h"
#include "models/architecture.h"
#include "models/library.h"

namespace tenon::models {
namespace {

ggml_backend_dev_t cpu() {
    return find_device("CPU");
}

std::span<float> floats_of(const ggml_tensor* tensor) {
    return {static_cast<float*>(tensor->data), static_cast<size_t>(ggml_nelements(tensor))};
}

size_t most_factors(const Weights& weights) {
    return 2 * list_weights(weights.hyperparameters()).size();
}

}  // namespace

Adapter::Adapter(const Weights& weights, const AdapterOptions& options)
    : architecture_(weights.hyperparameters().architecture->name),
      options_(options),
      values_(cpu(), most_factors(weights)),
      moments_(cpu(), 2 * most_factors(weights)) {
    const auto add_factor = [&](const std::string& name, int64_t length, int64_t rows) {
        const auto create = [&](const TensorGroup& group, const char* suffix) {
            return ggml_set_name(ggml_new_tensor_2d(group.context(), GGML_TYPE_F32, length, rows),
                                 (name + suffix).c_str());
        };
        parameters_.push_back({create(values_, ""), create(moments_, ".m"), create(moments_, ".v")});
        ggml_set_param(parameters_.back().values);
    };
    for (const Weight& weight : list_weights(weights.hyperparameters())) {
        const bool is_projection = weight.name.ends_with(".weight") && !weight.name.ends_with("norm.weight") &&
                                   !weight.name.ends_with("conv1d.weight");
        if (!layer_of(weight.name) || !is_projection) continue;
        first_factors_[weight.name] = parameters_.size();
        add_factor(weight.name + ".lora_a", weight.shape.extents[0], options.rank);
        add_factor(weight.name + ".lora_b", options.rank, weight.shape.extents[1]);
    }
    checked(values_.allocate(weights.backing()) && moments_.allocate(weights.backing()), "the adapter does not fit");
}

uint64_t Adapter::bytes() const {
    return values_.bytes(cpu());
}

uint64_t Adapter::moment_bytes() const {
    return moments_.bytes(cpu());
}

ggml_tensor* Adapter::change(ggml_context* context, const std::string& matrix, ggml_tensor* x) const {
    const Parameter* factors = &parameters_[first_factors_.at(matrix)];
    ggml_tensor* thin = ggml_mul_mat(context, factors[0].values, x);
    thin = ggml_scale(context, thin, options_.alpha / static_cast<float>(options_.rank));
    return ggml_mul_mat(context, factors[1].values, thin);
}

void Adapter::initialise(uint64_t seed) {
    ggml_backend_buffer_clear(values_.buffer(), 0);
    ggml_backend_buffer_clear(moments_.buffer(), 0);
    std::mt19937_64 random(seed);
    for (size_t i = 0; i < parameters_.size(); i += 2) {
        const float bound = 1 / std::sqrt(static_cast<float>(parameters_[i].values->ne[0]));
        std::uniform_real_distribution<float> uniform(-bound, bound);
        std::ranges::generate(floats_of(parameters_[i].values), [&] { return uniform(random); });
    }
}

std::vector<ggml_tensor*> Adapter::tensors(bool with_moments) const {
    std::vector<ggml_tensor*> all;
    for (const Parameter& parameter : parameters_) {
        all.push_back(parameter.values);
        if (with_moments) all.insert(all.end(), {parameter.first_moment, parameter.second_moment});
    }
    return all;
}

bool Adapter::is_finite() const {
    return std::ranges::all_of(tensors(true), [](const ggml_tensor* tensor) {
        return std::ranges::all_of(floats_of(tensor), [](float value) { return std::isfinite(value); });
    });
}

void Adapter::write(AtomicFile& file, const gguf_context* progress) const {
    const gguf_context_ptr header(gguf_init_empty());
    gguf_set_val_str(header.get(), "general.architecture", architecture_);
    gguf_set_val_str(header.get(), "general.type", "adapter");
    gguf_set_val_str(header.get(), "adapter.type", "lora");
    gguf_set_val_f32(header.get(), "adapter.lora.alpha", options_.alpha);
    if (progress != nullptr) gguf_set_kv(header.get(), progress);
    const std::vector<ggml_tensor*> written = tensors(progress != nullptr);
    for (const ggml_tensor* tensor : written) gguf_add_tensor(header.get(), tensor);

    std::vector<std::byte> start(gguf_get_meta_size(header.get()));
    gguf_get_meta_data(header.get(), start.data());
    file.write(start.data(), start.size());
    const std::vector<std::byte> zeros(gguf_get_alignment(header.get()));
    for (const ggml_tensor* tensor : written) {
        file.write(tensor->data, ggml_nbytes(tensor));
        file.write(zeros.data(), round_up(ggml_nbytes(tensor), zeros.size()) - ggml_nbytes(tensor));
    }
    file.commit();
}

void Adapter::read(const Checkpoint& stored) {
    const std::vector<ggml_tensor*> wanted = tensors(true);
    const auto matches = [](const ggml_tensor* own, const StoredTensor& other) {
        return other.name == own->name && other.type == own->type && other.bytes.size() == ggml_nbytes(own);
    };
    require(std::ranges::equal(wanted, stored.tensors, matches), "its tensors are not those of this adapter");
    for (size_t i = 0; i < wanted.size(); ++i)
        ggml_backend_tensor_set(wanted[i], stored.tensors[i].bytes.data(), 0, ggml_nbytes(wanted[i]));
}

}  // namespace tenon::models
