#include "models/model.h"

#include "base/error.h"
#include "models/architecture.h"
#include "models/library.h"

namespace tenon::models {
namespace {

Tokenizer load_tokenizer(const Checkpoint& checkpoint) {
    try {
        return Tokenizer(read_vocabulary(checkpoint.metadata.get()));
    } catch (const Error& error) {
        fail("{}: {}", checkpoint.sources[0], error.what());
    }
}

}  // namespace

ggml_backend_ptr open_device(const std::string& name) {
    ggml_backend_ptr backend(ggml_backend_init_by_name(name.c_str(), nullptr));
    if (backend) return backend;
    if (ggml_backend_dev_by_name(name.c_str()) != nullptr) fail_in_library("cannot start device " + name);

    std::string present;
    for (size_t i = 0; i < ggml_backend_dev_count(); ++i) {
        present += tenon::format("{}, ", ggml_backend_dev_name(ggml_backend_dev_get(i)));
    }
    fail("there is no device '{}'; those present are {}Reference", name, present);
}

Model::Model(const std::string& path, const std::string& device)
    : device_(device),
      checkpoint_(open_gguf(path)),
      hyperparameters_(check_model(checkpoint_, path)),
      tokenizer_(load_tokenizer(checkpoint_)) {
    weights_.reset(checked(ggml_init({checkpoint_.tensors.size() * ggml_tensor_overhead(), nullptr, true})));
    std::vector<ggml_tensor*> tensors;
    for (const StoredTensor& stored : checkpoint_.tensors) {
        require(stored.shape.rank() > 1 || stored.type == GGML_TYPE_F32,
                "{}: tensor '{}' is {}, and must be f32; tenon convert mends that", path, stored.name,
                ggml_type_name(stored.type));
        tensors.push_back(stored.declare(weights_.get(), stored.type));
    }

    ggml_backend_dev_t target = ggml_backend_get_device(open_device(device).get());
    ggml_backend_dev_props properties{};
    ggml_backend_dev_get_props(target, &properties);
    if (properties.caps.buffer_from_host_ptr) {
        wrap_weights(target, tensors);
    } else {
        upload_weights(target, tensors);
    }
    for (const auto& buffer : buffers_) ggml_backend_buffer_set_usage(buffer.get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
}

void Model::wrap_weights(ggml_backend_dev_t device, const std::vector<ggml_tensor*>& tensors) {
    // The API has no read-only buffers, but nothing writes to weights.
    const auto address = [](std::span<const std::byte> bytes) { return const_cast<std::byte*>(bytes.data()); };
    const size_t largest = ggml_get_max_tensor_size(weights_.get());
    for (const MappedFile& file : checkpoint_.files) {
        file.populate();
        buffers_.emplace_back(
            checked(ggml_backend_dev_buffer_from_host_ptr(device, address(file.bytes()), file.bytes().size(), largest),
                    "cannot map the weights"));
    }
    for (size_t i = 0; i < tensors.size(); ++i) {
        const StoredTensor& stored = checkpoint_.tensors[i];
        const ggml_status status =
            ggml_backend_tensor_alloc(buffers_[stored.file].get(), tensors[i], address(stored.bytes));
        checked(status == GGML_STATUS_SUCCESS, "cannot map the weights");
    }
}

void Model::upload_weights(ggml_backend_dev_t device, const std::vector<ggml_tensor*>& tensors) {
    ggml_backend_buffer_type_t type = ggml_backend_dev_buffer_type(device);
    buffers_.emplace_back(
        checked(ggml_backend_alloc_ctx_tensors_from_buft(weights_.get(), type), "cannot load the weights"));
    for (size_t i = 0; i < tensors.size(); ++i) {
        const std::span<const std::byte> bytes = checkpoint_.tensors[i].bytes;
        ggml_backend_tensor_set(tensors[i], bytes.data(), 0, bytes.size());
    }
}

}  // namespace tenon::models
