// The functions of gguf.h that read and change metadata.

#include <cstring>

#include "abi/boundary.h"
#include "abi/gguf_context.h"
#include "base/quoted.h"
#include "gguf/reader.h"

using namespace tenon;
using namespace tenon::abi;
using gguf::Entry;
using gguf::Value;
using gguf::ValueType;

namespace {

const Entry& entry_at(const gguf_context* gguf, int64_t key_id) {
    return item_at(header_of(gguf).entries(), key_id, "metadata entry");
}

void require_kind(const Entry& entry, bool matches, const char* wanted) {
    require(matches, "gguf: key {} holds {}, not {}", Quoted{entry.name}, entry.value, wanted);
}

const Value& single(const gguf_context* gguf, int64_t key_id, ValueType type) {
    const Entry& entry = entry_at(gguf, key_id);
    require_kind(entry, entry.value.type() == type && entry.value.count() == 1, describe(type));
    return entry.value;
}

template <class T>
T get_number(const gguf_context* gguf, int64_t key_id, ValueType type) {
    return guard([&] {
        T number;
        std::memcpy(&number, single(gguf, key_id, type).numbers().data(), sizeof number);
        return number;
    });
}

Value copy_numbers(ValueType type, bool is_array, const void* elements, size_t count) {
    Value value(type, is_array);
    value.set_numbers(count, [&](char* bytes, size_t size) { std::memcpy(bytes, elements, size); });
    return value;
}

void set(gguf_context* gguf, const char* key, Value value) {
    header_of(gguf).set(std::string(text_of(key, "key")), std::move(value));
}

void set_number(gguf_context* gguf, const char* key, ValueType type, const void* number) {
    guard([&] { set(gguf, key, copy_numbers(type, false, number, 1)); });
}

void set_strings(gguf_context* gguf, const char* key, bool is_array, const char* const* strings, size_t count) {
    Value value(ValueType::string, is_array);
    for (size_t i = 0; i < count; ++i) value.add_string(text_of(strings[i], "string"));
    set(gguf, key, std::move(value));
}

void check_array(const char* key, const void* elements, size_t count) {
    const Quoted name{text_of(key, "key")};
    require(count <= gguf::max_length, "gguf: array {} has {} elements; the limit is {}", name, Grouped{count},
            Grouped{gguf::max_length});
    require(count == 0 || elements != nullptr, "gguf: the elements of array {} are NULL", name);
}

}  // namespace

const char* gguf_type_name(gguf_type type) {
    const std::optional<ValueType> known = gguf::value_type_from_id(type);
    return known ? describe(*known) : nullptr;
}

int64_t gguf_get_n_kv(const gguf_context* gguf) {
    return guard([&] { return header_of(gguf).entries().size(); });
}

int64_t gguf_find_key(const gguf_context* gguf, const char* key) {
    int64_t index = -1;
    guard([&] { index = header_of(gguf).entries().find(text_of(key, "key")); });
    return index;
}

const char* gguf_get_key(const gguf_context* gguf, int64_t key_id) {
    return guard([&] { return entry_at(gguf, key_id).name.c_str(); });
}

gguf_type gguf_get_kv_type(const gguf_context* gguf, int64_t key_id) {
    return guard([&] {
        const Value& value = entry_at(gguf, key_id).value;
        return value.is_array() ? GGUF_TYPE_ARRAY : static_cast<gguf_type>(value.type());
    });
}

uint8_t gguf_get_val_u8(const gguf_context* gguf, int64_t key_id) {
    return get_number<uint8_t>(gguf, key_id, ValueType::u8);
}

int8_t gguf_get_val_i8(const gguf_context* gguf, int64_t key_id) {
    return get_number<int8_t>(gguf, key_id, ValueType::i8);
}

uint16_t gguf_get_val_u16(const gguf_context* gguf, int64_t key_id) {
    return get_number<uint16_t>(gguf, key_id, ValueType::u16);
}

int16_t gguf_get_val_i16(const gguf_context* gguf, int64_t key_id) {
    return get_number<int16_t>(gguf, key_id, ValueType::i16);
}

uint32_t gguf_get_val_u32(const gguf_context* gguf, int64_t key_id) {
    return get_number<uint32_t>(gguf, key_id, ValueType::u32);
}

int32_t gguf_get_val_i32(const gguf_context* gguf, int64_t key_id) {
    return get_number<int32_t>(gguf, key_id, ValueType::i32);
}

float gguf_get_val_f32(const gguf_context* gguf, int64_t key_id) {
    return get_number<float>(gguf, key_id, ValueType::f32);
}

uint64_t gguf_get_val_u64(const gguf_context* gguf, int64_t key_id) {
    return get_number<uint64_t>(gguf, key_id, ValueType::u64);
}

int64_t gguf_get_val_i64(const gguf_context* gguf, int64_t key_id) {
    return get_number<int64_t>(gguf, key_id, ValueType::i64);
}

double gguf_get_val_f64(const gguf_context* gguf, int64_t key_id) {
    return get_number<double>(gguf, key_id, ValueType::f64);
}

bool gguf_get_val_bool(const gguf_context* gguf, int64_t key_id) {
    return get_number<bool>(gguf, key_id, ValueType::boolean);
}

const char* gguf_get_val_str(const gguf_context* gguf, int64_t key_id) {
    return guard([&] { return single(gguf, key_id, ValueType::string).string(0).data(); });
}

const void* gguf_get_val_data(const gguf_context* gguf, int64_t key_id) {
    return guard([&] {
        const Entry& entry = entry_at(gguf, key_id);
        require_kind(entry, entry.value.type() != ValueType::string && entry.value.count() == 1, "one number");
        return entry.value.numbers().data();
    });
}

gguf_type gguf_get_arr_type(const gguf_context* gguf, int64_t key_id) {
    return guard([&] {
        const Entry& entry = entry_at(gguf, key_id);
        require_kind(entry, entry.value.is_array(), "an array");
        return static_cast<gguf_type>(entry.value.type());
    });
}

size_t gguf_get_arr_n(const gguf_context* gguf, int64_t key_id) {
    return guard([&] { return entry_at(gguf, key_id).value.count(); });
}

const void* gguf_get_arr_data(const gguf_context* gguf, int64_t key_id) {
    return guard([&] {
        const Entry& entry = entry_at(gguf, key_id);
        require_kind(entry, entry.value.type() != ValueType::string, "numbers");
        return entry.value.numbers().data();
    });
}

const char* gguf_get_arr_str(const gguf_context* gguf, int64_t key_id, size_t index) {
    return guard([&] {
        const Entry& entry = entry_at(gguf, key_id);
        require_kind(entry, entry.value.type() == ValueType::string, "strings");
        require(index < entry.value.count(), "gguf: key {} holds {}, so it has no element {}", Quoted{entry.name},
                entry.value, index);
        return entry.value.string(index).data();
    });
}

void gguf_set_val_u8(gguf_context* gguf, const char* key, uint8_t value) {
    set_number(gguf, key, ValueType::u8, &value);
}

void gguf_set_val_i8(gguf_context* gguf, const char* key, int8_t value) {
    set_number(gguf, key, ValueType::i8, &value);
}

void gguf_set_val_u16(gguf_context* gguf, const char* key, uint16_t value) {
    set_number(gguf, key, ValueType::u16, &value);
}

void gguf_set_val_i16(gguf_context* gguf, const char* key, int16_t value) {
    set_number(gguf, key, ValueType::i16, &value);
}

void gguf_set_val_u32(gguf_context* gguf, const char* key, uint32_t value) {
    set_number(gguf, key, ValueType::u32, &value);
}

void gguf_set_val_i32(gguf_context* gguf, const char* key, int32_t value) {
    set_number(gguf, key, ValueType::i32, &value);
}

void gguf_set_val_f32(gguf_context* gguf, const char* key, float value) {
    set_number(gguf, key, ValueType::f32, &value);
}

void gguf_set_val_u64(gguf_context* gguf, const char* key, uint64_t value) {
    set_number(gguf, key, ValueType::u64, &value);
}

void gguf_set_val_i64(gguf_context* gguf, const char* key, int64_t value) {
    set_number(gguf, key, ValueType::i64, &value);
}

void gguf_set_val_f64(gguf_context* gguf, const char* key, double value) {
    set_number(gguf, key, ValueType::f64, &value);
}

void gguf_set_val_bool(gguf_context* gguf, const char* key, bool value) {
    set_number(gguf, key, ValueType::boolean, &value);
}

void gguf_set_val_str(gguf_context* gguf, const char* key, const char* value) {
    guard([&] { set_strings(gguf, key, false, &value, 1); });
}

void gguf_set_arr_data(gguf_context* gguf, const char* key, gguf_type type, const void* elements, size_t count) {
    guard([&] {
        check_array(key, elements, count);
        const std::optional<ValueType> known = gguf::value_type_from_id(type);
        // Clients that copy an array by its type pass an empty array of strings here as well.
        if (!known || (size_of(*known) == 0 && count > 0)) {
            fail("gguf_set_arr_data: type {} of array {} is not a number or bool", static_cast<int>(type), Quoted{key});
        }
        set(gguf, key, copy_numbers(*known, true, elements, count));
    });
}

void gguf_set_arr_str(gguf_context* gguf, const char* key, const char** strings, size_t count) {
    guard([&] {
        check_array(key, strings, count);
        set_strings(gguf, key, true, strings, count);
    });
}

void gguf_set_kv(gguf_context* gguf, const gguf_context* source) {
    guard([&] {
        if (gguf == source) return;
        const auto& entries = header_of(source).entries();
        for (int64_t i = 0; i < entries.size(); ++i) header_of(gguf).set(entries[i].name, entries[i].value);
    });
}

int64_t gguf_remove_key(gguf_context* gguf, const char* key) {
    int64_t index = -1;
    guard([&] { index = header_of(gguf).remove(text_of(key, "key")); });
    return index;
}
