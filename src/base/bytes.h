#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "base/error.h"

// Values laid end to end, in the machine's own byte order.
namespace tenon {

using Bytes = std::vector<std::byte>;

/// Padding would carry whatever was in memory.
template <class T>
concept WithoutPadding = std::has_unique_object_representations_v<T> || std::is_floating_point_v<T>;

class ByteWriter {
public:
    template <class... Values>
    void put(const Values&... values) {
        (put_one(values), ...);
    }

    /// The contents of a list of bytes, for the caller to fill.
    std::byte* put_blank(size_t size) {
        put(uint64_t{size});
        bytes.resize(bytes.size() + size);
        return bytes.data() + bytes.size() - size;
    }

    Bytes bytes;

private:
    void append(const void* data, size_t size) {
        bytes.insert(bytes.end(), static_cast<const std::byte*>(data), static_cast<const std::byte*>(data) + size);
    }

    template <class T>
    void put_one(const T& value) {
        if constexpr (
            requires { std::span<const typename T::value_type>(value).size_bytes(); } &&
            !requires { std::tuple_size<T>::value; }) {
            static_assert(WithoutPadding<typename T::value_type>);
            put(uint64_t{value.size()});
            append(value.data(), value.size() * sizeof(typename T::value_type));
        } else {
            static_assert(WithoutPadding<T>);
            append(&value, sizeof value);
        }
    }
};

/// Throws where the bytes end too soon.
class ByteReader {
public:
    explicit ByteReader(std::span<const std::byte> bytes) : rest_(bytes) {}

    bool at_end() const { return rest_.empty(); }

    template <class T>
    T get() {
        T value{};
        get(value);
        return value;
    }

    template <class... Values>
    void get(Values&... values) {
        (get_one(values), ...);
    }

    /// A list of bytes, where it lies.
    std::span<const std::byte> view() { return take(get<uint64_t>()); }

    /// The length of a list whose entries take at least `least_bytes` each.
    size_t count(size_t least_bytes) {
        const auto entries = get<uint64_t>();
        require(entries <= rest_.size() / least_bytes, "a list of {} entries has only {} bytes", entries, rest_.size());
        return entries;
    }

private:
    std::span<const std::byte> take(size_t size) {
        require(size <= rest_.size(), "{} bytes are missing at the end", size - rest_.size());
        const std::span<const std::byte> taken = rest_.first(size);
        rest_ = rest_.subspan(size);
        return taken;
    }

    template <class T>
    void get_one(T& value) {
        if constexpr (requires { value.resize(0); }) {
            value.resize(count(sizeof value[0]));
            const std::span<const std::byte> contents = take(value.size() * sizeof value[0]);
            if (!value.empty()) std::memcpy(value.data(), contents.data(), contents.size());
        } else if constexpr (std::is_same_v<T, bool>) {
            value = take(1)[0] != std::byte{0};
        } else {
            std::memcpy(static_cast<void*>(&value), take(sizeof value).data(), sizeof value);
        }
    }

    std::span<const std::byte> rest_;
};

}  // namespace tenon
