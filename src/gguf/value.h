#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::gguf {

/// The type of a metadata value. The numbers are those stored in files.
enum class ValueType : int32_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, array, u64, i64, f64 };

std::optional<ValueType> value_type_from_id(int64_t id);
const char* describe(ValueType type);

/// Zero for strings and arrays.
size_t size_of(ValueType type);

/// One element, or an array of them. All elements share one allocation, so a vocabulary costs little more in memory
/// than in its file.
class Value {
public:
    /// Starts with no elements. `type` is that of the elements.
    Value(ValueType type, bool is_array);

    ValueType type() const { return type_; }
    bool is_array() const { return is_array_; }
    size_t count() const { return type_ == ValueType::string ? ends_.size() : bytes_.size() / size_of(type_); }

    /// The elements of any type but strings, aligned for that type.
    std::span<const char> numbers() const { return bytes_; }

    /// A NUL follows the text.
    std::string_view string(size_t index) const {
        const size_t start = index == 0 ? 0 : ends_[index - 1] + 1;
        return {bytes_.data() + start, ends_[index] - start};
    }

    /// Replaces the elements with `count` that `fill(bytes, size)` writes. Booleans become 0 or 1.
    template <class Fill>
    void set_numbers(size_t count, Fill&& fill) {
        bytes_.resize(count * size_of(type_));
        if (count > 0) fill(bytes_.data(), bytes_.size());
        if (type_ != ValueType::boolean) return;
        for (char& flag : bytes_) flag = flag != 0 ? 1 : 0;
    }

    /// Appends a string of `length` bytes, and returns where to write them.
    char* add_string(size_t length) {
        const size_t start = bytes_.size();
        bytes_.resize(start + length + 1);
        ends_.push_back(start + length);
        return bytes_.data() + start;
    }

    void add_string(std::string_view text) { text.copy(add_string(text.size()), text.size()); }

private:
    ValueType type_;
    bool is_array_;
    std::vector<char> bytes_;
    std::vector<size_t> ends_;
};

/// "u32", or "array of 3 f32".
std::string describe(const Value& value);

}  // namespace tenon::gguf
