#include "abi/plugins/interface.h"

#include <algorithm>
#include <cstring>

#include "abi/release.h"

namespace tenon::abi::plugins {
namespace {

/// Reads a struct's pointers in turn.
class Reader {
public:
    explicit Reader(const void* row) : next_(static_cast<const std::byte*>(row)) {}

    template <class... Fields>
    Reader& take(Fields&... fields) {
        ((std::memcpy(static_cast<void*>(&fields), next_, sizeof(void*)), skip(1)), ...);
        return *this;
    }

    Reader& skip(int pointers) {
        next_ += pointers * sizeof(void*);
        return *this;
    }

private:
    const std::byte* next_;
};

/// How many functions for strided copies a buffer has, and a back end too.
int strided_copies() {
    return client_has(releases::plugins_copy_rows) ? 2 : 0;
}

/// 1 if a function is followed by its form for a list of tensors.
int list_form() {
    return client_has(releases::plugins_take_lists) ? 1 : 0;
}

int buffer_functions() {
    return 9 + strided_copies() + 3 * list_form();
}

enum BufferField : uint8_t { type_field, context_field, size_field, usage_field };

template <class T>
void* untyped(T* pointer) {
    return reinterpret_cast<void*>(pointer);
}

}  // namespace

int api_version() {
    return client_has(releases::plugins_take_lists) ? 3 : 2;
}

RegistryInterface::RegistryInterface(const void* reg) : version(*static_cast<const int*>(reg)) {
    Reader(reg).skip(1).take(name, device_count, device, find_function);
}

DeviceInterface::DeviceInterface(const void* device) {
    Reader reader(device);
    reader.take(name, description, memory, type, properties, open, buffer_type, host_buffer_type).skip(1);
    reader.take(supports_op, supports_buffer_type, wants_op).skip(3).take(reg);
}

BackendInterface::BackendInterface(const void* backend) {
    Reader reader(backend);
    reader.take(guid).skip(1).take(free).skip(3 + strided_copies());
    reader.take(synchronize).skip(4).take(compute).skip(3).take(device);
}

BufferTypeInterface::BufferTypeInterface(const void* type) {
    Reader reader(type);
    reader.take(name, allocate).skip(list_form());
    reader.take(alignment, max_size, bytes_for).skip(list_form()).take(is_host, device);
}

BufferTypeInterface::Row BufferTypeInterface::laid_out() const {
    Row row{untyped(name), untyped(allocate)};
    std::ranges::copy(std::array{untyped(alignment), untyped(max_size), untyped(bytes_for)}, &row[2 + list_form()]);
    row[5 + 2 * list_form()] = untyped(is_host);
    return row;
}

BufferHead::BufferHead(ggml_backend_buffer_type_t type, size_t bytes) {
    row_[buffer_functions() + type_field] = type;
    row_[buffer_functions() + size_field] = reinterpret_cast<void*>(bytes);
}

void BufferHead::set_functions(const Functions& functions) {
    std::copy_n(functions.pointers, buffer_functions(), row_.begin());
}

void BufferHead::set_context(void* context) {
    row_[buffer_functions() + context_field] = context;
}

void BufferHead::set_usage(ggml_backend_buffer_usage usage) {
    std::memcpy(static_cast<void*>(&row_[buffer_functions() + usage_field]), &usage, sizeof usage);
}

size_t BufferHead::size() const {
    return reinterpret_cast<size_t>(row_[buffer_functions() + size_field]);
}

BufferInterface::BufferInterface(const BufferHead& buffer) {
    Reader(&buffer).take(free, base, prepare, fill, write, read).skip(strided_copies()).take(copy, clear, reset);
}

}  // namespace tenon::abi::plugins
