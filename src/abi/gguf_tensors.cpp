// The functions of gguf.h that read and change the tensor table.

#include "abi/boundary.h"
#include "abi/gguf_context.h"
#include "abi/tensor.h"
#include "base/quoted.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

const gguf::TensorEntry& tensor_at(const gguf_context* gguf, int64_t tensor_id) {
    return item_at(header_of(gguf).tensors(), tensor_id, "tensor");
}

int64_t index_of(const gguf_context* gguf, const char* name) {
    const int64_t index = header_of(gguf).tensors().find(text_of(name, "tensor name"));
    require(index >= 0, "gguf: no tensor is named {}", Quoted{name});
    return index;
}

}  // namespace

int64_t gguf_get_n_tensors(const gguf_context* gguf) {
    return guard([&] { return header_of(gguf).tensors().size(); });
}

int64_t gguf_find_tensor(const gguf_context* gguf, const char* name) {
    int64_t index = -1;
    guard([&] { index = header_of(gguf).tensors().find(text_of(name, "tensor name")); });
    return index;
}

const char* gguf_get_tensor_name(const gguf_context* gguf, int64_t tensor_id) {
    return guard([&] { return tensor_at(gguf, tensor_id).name.c_str(); });
}

ggml_type gguf_get_tensor_type(const gguf_context* gguf, int64_t tensor_id) {
    return guard([&] { return to_ggml(tensor_at(gguf, tensor_id).type); });
}

const int64_t* gguf_get_tensor_ne(const gguf_context* gguf, int64_t tensor_id) {
    return guard([&] { return tensor_at(gguf, tensor_id).shape.data(); });
}

size_t gguf_get_tensor_offset(const gguf_context* gguf, int64_t tensor_id) {
    return guard([&] { return tensor_at(gguf, tensor_id).offset; });
}

size_t gguf_get_tensor_size(const gguf_context* gguf, int64_t tensor_id) {
    return guard([&] { return tensor_at(gguf, tensor_id).bytes; });
}

void gguf_add_tensor(gguf_context* gguf, const ggml_tensor* tensor) {
    guard([&] {
        gguf::Header& header = header_of(gguf);
        const ggml_tensor& added = deref(tensor, "the tensor given to gguf_add_tensor");
        header.add_tensor(std::string(name_of(added)), type_of(added.type), std::to_array(added.ne));

        ggml_tensor& source = gguf->sources[header.tensors().size() - 1] = LooseTensor(added);
        if (source.buffer == nullptr && source.view_src != nullptr) source.buffer = source.view_src->buffer;
        source.view_src = nullptr;
        source.view_offs = 0;
    });
}

void gguf_set_tensor_type(gguf_context* gguf, const char* name, ggml_type type) {
    guard([&] { header_of(gguf).set_tensor_type(index_of(gguf, name), type_of(type)); });
}

void gguf_set_tensor_data(gguf_context* gguf, const char* name, const void* data) {
    guard([&] {
        const int64_t index = index_of(gguf, name);
        ggml_tensor& source = gguf->sources[index] = {};
        source.data = const_cast<void*>(data);
    });
}
