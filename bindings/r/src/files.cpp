#include "files.h"

#include <fcntl.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "base/atomic_file.h"
#include "base/error.h"
#include "console.h"
#include "models/checkpoint/metadata.h"
#include "models/library.h"
#include "tensors.h"

namespace tenon::r {
namespace {

using cpp11::as_sexp;
using cpp11::safe;

constexpr size_t bytes_between_polls = 64 << 20;

Value read_value(const gguf_context* header, int64_t key) {
    const bool is_array = gguf_get_kv_type(header, key) == GGUF_TYPE_ARRAY;
    const gguf_type type = is_array ? gguf_get_arr_type(header, key) : gguf_get_kv_type(header, key);
    const size_t count = is_array ? gguf_get_arr_n(header, key) : 1;
    if (type == GGUF_TYPE_STRING) {
        std::vector<const char*> texts(count);
        for (size_t i = 0; i < count; ++i) {
            texts[i] = is_array ? gguf_get_arr_str(header, key, i) : gguf_get_val_str(header, key);
        }
        return as_sexp(texts);
    }
    const void* const data = is_array ? gguf_get_arr_data(header, key) : gguf_get_val_data(header, key);
    std::vector<double> numbers(count);
    for (size_t i = 0; i < count; ++i) {
        numbers[i] = models::visit_scalar(type, data, i, [](auto stored) { return static_cast<double>(stored); });
    }
    const bool integers = type != GGUF_TYPE_FLOAT32 && type != GGUF_TYPE_FLOAT64 &&
                          std::ranges::all_of(numbers, [](double x) { return std::abs(x) <= INT32_MAX; });
    const Value doubles = as_sexp(numbers);
    return safe[Rf_coerceVector](doubles.data(), type == GGUF_TYPE_BOOL ? LGLSXP : integers ? INTSXP : REALSXP);
}

template <class Element>
void write_numbers(gguf_context* header, const char* key, gguf_type type, const Numbers& numbers) {
    const std::vector<Element> elements(numbers.begin(), numbers.end());
    gguf_set_arr_data(header, key, type, elements.data(), elements.size());
}

/// Uses the widths that are usual in models' files.
void write_value(gguf_context* header, const char* key, const Argument& value) {
    const int type = TYPEOF(value.value);
    const bool single = Rf_xlength(value.value) == 1;
    if (type == STRSXP) {
        std::vector<const char*> texts = value.texts();
        if (single) return gguf_set_val_str(header, key, texts[0]);
        return gguf_set_arr_str(header, key, texts.data(), texts.size());
    }
    const Numbers numbers = value.numbers();
    if (!single) {
        if (type == LGLSXP) return write_numbers<uint8_t>(header, key, GGUF_TYPE_BOOL, numbers);
        if (type == INTSXP) return write_numbers<int32_t>(header, key, GGUF_TYPE_INT32, numbers);
        return write_numbers<float>(header, key, GGUF_TYPE_FLOAT32, numbers);
    }
    if (type == LGLSXP) return gguf_set_val_bool(header, key, numbers[0] != 0);
    if (type == REALSXP) return gguf_set_val_f32(header, key, static_cast<float>(numbers[0]));
    if (numbers[0] < 0) return gguf_set_val_i32(header, key, static_cast<int32_t>(numbers[0]));
    gguf_set_val_u32(header, key, static_cast<uint32_t>(numbers[0]));
}

}  // namespace

Gguf::Gguf(const char* path) {
    ggml_context* table = nullptr;
    header.reset(models::checked(gguf_init_from_file(path, {.no_alloc = true, .ctx = &table})));
    tensors.reset(table);
    file = Descriptor(open(path, O_RDONLY | O_CLOEXEC));
    if (!file) fail_on_file("open", path);
}

void Gguf::release() {
    header.reset();
    tensors.reset();
    file = Descriptor();
}

std::shared_ptr<Gguf> open_gguf(const char* path) {
    return std::make_shared<Gguf>(path);
}

Value read_gguf_header(Gguf& gguf) {
    const gguf_context* const header = gguf.header.get();
    std::vector<const char*> key_types;
    for (int64_t key = 0; key < gguf_get_n_kv(header); ++key) {
        const gguf_type type = gguf_get_kv_type(header, key);
        key_types.push_back(gguf_type_name(type == GGUF_TYPE_ARRAY ? gguf_get_arr_type(header, key) : type));
    }
    std::vector<const char*> names;
    std::vector<const char*> types;
    std::vector<double> shapes;
    std::vector<double> sizes;
    std::vector<double> offsets;
    ggml_context* const table = gguf.tensors.get();
    for (auto* tensor = ggml_get_first_tensor(table); tensor; tensor = ggml_get_next_tensor(table, tensor)) {
        offsets.push_back(gguf_get_data_offset(header) + gguf_get_tensor_offset(header, std::ssize(names)));
        names.push_back(tensor->name);
        types.push_back(ggml_type_name(tensor->type));
        shapes.insert(shapes.end(), std::begin(tensor->ne), std::end(tensor->ne));
        sizes.push_back(ggml_nbytes(tensor));
    }
    return new_record({{"version", as_sexp(static_cast<int>(gguf_get_version(header)))},
                       {"key_types", as_sexp(key_types)},
                       {"name", as_sexp(names)},
                       {"type", as_sexp(types)},
                       {"shape", as_sexp(shapes)},
                       {"size_bytes", as_sexp(sizes)},
                       {"offset", as_sexp(offsets)}});
}

Value read_gguf_metadata(Gguf& gguf) {
    std::vector<Field> fields;
    fields.reserve(gguf_get_n_kv(gguf.header.get()));
    for (int64_t key = 0; key < gguf_get_n_kv(gguf.header.get()); ++key) {
        fields.push_back({gguf_get_key(gguf.header.get(), key), read_value(gguf.header.get(), key)});
    }
    return new_record(fields);
}

std::shared_ptr<Tensor> read_gguf_tensor(Gguf& gguf, const char* name) {
    const gguf_context* const header = gguf.header.get();
    const int64_t id = gguf_find_tensor(header, name);
    require(id >= 0, "the file has no tensor '{}'", name);
    const size_t size = gguf_get_tensor_size(header, id);
    const size_t start = gguf_get_data_offset(header) + gguf_get_tensor_offset(header, id);

    const auto context = std::make_shared<Context>(ggml_tensor_overhead() + size, false);
    ggml_tensor* const tensor = ggml_dup_tensor(context->get(), ggml_get_tensor(gguf.tensors.get(), name));
    ggml_set_name(tensor, name);
    for (size_t done = 0; done < size;) {
        stop_if_interrupted();
        const ssize_t got = pread(gguf.file.get(), static_cast<char*>(tensor->data) + done,
                                  std::min(size - done, bytes_between_polls), static_cast<off_t>(start + done));
        if (got < 0) fail_on_file("read tensor", name);
        require(got > 0, "the file ends inside tensor '{}': {} of {} bytes", name, Grouped{done}, Grouped{size});
        done += got;
    }
    return std::make_shared<Tensor>(tensor);
}

void write_gguf(const char* path, const std::vector<const char*>& keys, const Argument& values,
                const std::vector<const char*>& names, const std::vector<Tensor*>& tensors) {
    const std::vector<Argument> entries = values.elements();
    require(keys.size() == entries.size() && names.size() == tensors.size(), "every value and tensor needs a name");
    const gguf_context_ptr header(gguf_init_empty());
    for (size_t i = 0; i < keys.size(); ++i) write_value(header.get(), keys[i], {entries[i].value, keys[i]});
    for (size_t i = 0; i < names.size(); ++i) {
        ggml_tensor named = *tensors[i]->get();
        require_memory(named);
        require(ggml_is_contiguous(&named), "tensor '{}' is not contiguous", names[i]);
        require(std::string_view(names[i]).size() < GGML_MAX_NAME, "the name '{}' has more than {} bytes", names[i],
                GGML_MAX_NAME - 1);
        gguf_add_tensor(header.get(), ggml_set_name(&named, names[i]));
    }

    // Replaced and not overwritten, since a loaded model may have the old file mapped.
    AtomicFile file(path);
    std::string bytes(gguf_get_meta_size(header.get()), '\0');
    gguf_get_meta_data(header.get(), bytes.data());
    file.write(bytes);
    for (const Tensor* tensor : tensors) {
        const size_t size = ggml_nbytes(tensor->get());
        for (size_t done = 0; done < size; done += bytes.size()) {
            stop_if_interrupted();
            bytes.resize(std::min(size - done, bytes_between_polls));
            ggml_backend_tensor_get(tensor->get(), bytes.data(), done, bytes.size());
            file.write(bytes);
        }
        file.write(std::string(round_up(size, gguf_get_alignment(header.get())) - size, '\0'));
    }
    file.commit();
}

}  // namespace tenon::r
