#pragma once

#include <unistd.h>

#include <string>
#include <string_view>
#include <utility>

namespace tenon {

/// Owns a file descriptor, which is negative if opening failed.
class Descriptor {
public:
    explicit Descriptor(int number = -1) : number_(number) {}
    Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
    Descriptor& operator=(Descriptor&& other) noexcept {
        std::swap(number_, other.number_);
        return *this;
    }
    ~Descriptor() {
        if (number_ >= 0) close(number_);
    }

    int get() const { return number_; }
    explicit operator bool() const { return number_ >= 0; }

    /// Whether the path still leads to this file.
    bool is_at(const std::string& path) const;

private:
    int number_;
};

/// Throws "cannot ACTION PATH: " and the meaning of errno.
[[noreturn]] void fail_on_file(std::string_view action, const std::string& path);

void write_all(int descriptor, std::string_view bytes, const std::string& path);

}  // namespace tenon
