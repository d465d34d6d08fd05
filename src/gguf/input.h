#pragma once

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <functional>
#include <span>
#include <string>
#include <utility>

namespace tenon::gguf {

/// The bytes to read, in memory (such as a mapped file), or behind a stream or a function. It owns none of them.
class Input {
public:
    /// `name` stands for the bytes in messages.
    Input(std::string name, std::span<const std::byte> bytes)
        : name_(std::move(name)), memory_(bytes.data()), size_(bytes.size()) {}

    /// Starts where the stream stands; positions still count from its beginning. The stream must be able to seek.
    Input(std::string name, FILE* stream);

    /// Reads up to `count` bytes from a position, and returns how many; 0 at the end.
    using Source = std::function<size_t(void* destination, uint64_t position, size_t count)>;

    /// The source may turn out to end before `size`.
    Input(std::string name, uint64_t size, Source source)
        : name_(std::move(name)), source_(std::move(source)), size_(size) {}

    const std::string& name() const { return name_; }
    uint64_t size() const { return size_; }
    uint64_t position() const { return position_; }
    uint64_t remaining() const { return position_ < size_ ? size_ - position_ : 0; }

    /// The position may lie beyond the end.
    void seek(uint64_t position);

    /// `count` is at most `remaining()`.
    void read(void* destination, size_t count) {
        if (stream_ != nullptr) {
            read_stream(destination, count);
        } else if (source_) {
            read_source(destination, count);
        } else if (count > 0) {
            std::memcpy(destination, memory_ + position_, count);
        }
        position_ += count;
    }

private:
    void read_stream(void* destination, size_t count);
    void read_source(void* destination, size_t count) const;

    std::string name_;
    const std::byte* memory_ = nullptr;
    FILE* stream_ = nullptr;
    Source source_;
    uint64_t size_ = 0;
    uint64_t position_ = 0;
};

}  // namespace tenon::gguf
