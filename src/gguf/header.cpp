#include "gguf/header.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/arithmetic.h"
#include "base/error.h"
#include "gguf/diagnosis.h"

namespace tenon::gguf {
namespace {

using Shape = std::array<int64_t, max_dimensions>;

/// `room` is how many bytes the data section can still take.
uint64_t tensor_bytes(std::string_view name, Type type, const Shape& shape, uint64_t room) {
    const auto refuse = [&](const std::string& reason) {
        fail("tensor {} ({}, {} x {} x {} x {}) {}", Quoted{name}, type, shape[0], shape[1], shape[2], shape[3],
             reason);
    };
    const TypeInfo& row = info(type);
    if (*std::min_element(shape.begin(), shape.end()) < 0) refuse("has a negative dimension");
    if (shape[0] % row.block_elements != 0) {
        refuse(format("has rows that are not a multiple of the type's {} elements per block", row.block_elements));
    }
    // An empty tensor still has strides, so its other dimensions must fit as well.
    int64_t elements = 1;
    bool overflow = false;
    for (const int64_t size : shape)
        overflow |= __builtin_mul_overflow(elements, std::max<int64_t>(size, 1), &elements);
    uint64_t bytes = 0;
    overflow |= __builtin_mul_overflow(elements / row.block_elements, row.block_bytes, &bytes);
    if (overflow || bytes > room) refuse("is too large: all tensors together may have 2^62 bytes");
    return std::find(shape.begin(), shape.end(), 0) != shape.end() ? 0 : bytes;
}

uint64_t room_after(uint64_t bytes) {
    return max_data_bytes - std::min(bytes, max_data_bytes);
}

uint32_t alignment_in(const Value& value) {
    require(value.type() == ValueType::u32 && !value.is_array(), "{} must be u32, not {}", alignment_key, value);
    uint32_t alignment = 0;
    std::memcpy(&alignment, value.numbers().data(), sizeof alignment);
    require(std::has_single_bit(alignment), "{} must be a power of two, not {}", alignment_key, alignment);
    return alignment;
}

}  // namespace

uint64_t Header::data_bytes() const {
    if (tensors_.size() == 0) return 0;
    const TensorEntry& last = tensors_[tensors_.size() - 1];
    return last.offset + round_up(last.bytes, alignment_);
}

void Header::set(std::string key, Value value) {
    require(!key.empty(), "a metadata key is empty");
    require(key.find('\0') == std::string::npos, "key {} contains a NUL", Quoted{key});
    const uint32_t alignment = key == alignment_key ? alignment_in(value) : alignment_;
    if (const int64_t old = entries_.find(key); old >= 0) entries_.erase(old);
    entries_.append({std::move(key), std::move(value)});
    set_alignment(alignment);
}

int64_t Header::remove(std::string_view key) {
    const int64_t index = entries_.find(key);
    if (index < 0) return index;
    if (key == alignment_key) set_alignment(default_alignment);
    entries_.erase(index);
    return index;
}

void Header::add_tensor(std::string name, Type type, const Shape& shape) {
    require(name.size() <= max_tensor_name_, "tensor name {} has {} bytes; the limit is {}", Quoted{name}, name.size(),
            max_tensor_name_);
    require(name.find('\0') == std::string::npos, "tensor name {} contains a NUL", Quoted{name});
    require(tensors_.find(name) < 0, "two tensors are named {}", Quoted{name});
    const uint64_t offset = data_bytes();
    const uint64_t bytes = tensor_bytes(name, type, shape, room_after(offset));
    tensors_.append({std::move(name), type, shape, offset, bytes});
}

void Header::set_tensor_type(int64_t index, Type type) {
    TensorEntry& tensor = tensors_[index];
    tensor.bytes = tensor_bytes(tensor.name, type, tensor.shape, room_after(data_bytes() - tensor.bytes));
    tensor.type = type;
    place_tensors_from(index + 1);
}

void Header::set_alignment(uint32_t alignment) {
    if (std::exchange(alignment_, alignment) != alignment) place_tensors_from(1);
}

void Header::place_tensors_from(int64_t first) {
    for (int64_t i = first; i < tensors_.size(); ++i) {
        tensors_[i].offset = tensors_[i - 1].offset + round_up(tensors_[i - 1].bytes, alignment_);
    }
}

}  // namespace tenon::gguf
