#include "gguf/value.h"

#include <array>

#include "base/error.h"

namespace tenon::gguf {
namespace {

struct Row {
    const char* name;
    size_t size;
};

constexpr std::array<Row, 13> rows = {{{"u8", 1},
                                       {"i8", 1},
                                       {"u16", 2},
                                       {"i16", 2},
                                       {"u32", 4},
                                       {"i32", 4},
                                       {"f32", 4},
                                       {"bool", 1},
                                       {"str", 0},
                                       {"arr", 0},
                                       {"u64", 8},
                                       {"i64", 8},
                                       {"f64", 8}}};

}  // namespace

std::optional<ValueType> value_type_from_id(int64_t id) {
    if (id < 0 || id >= std::ssize(rows)) return std::nullopt;
    return static_cast<ValueType>(id);
}

const char* describe(ValueType type) {
    return rows[static_cast<size_t>(type)].name;
}

size_t size_of(ValueType type) {
    return rows[static_cast<size_t>(type)].size;
}

Value::Value(ValueType type, bool is_array) : type_(type), is_array_(is_array) {
    require(type != ValueType::array, "arrays of arrays are not supported");
}

std::string describe(const Value& value) {
    return value.is_array() ? format("array of {} {}", value.count(), value.type()) : describe(value.type());
}

}  // namespace tenon::gguf
