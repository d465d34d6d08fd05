#pragma once

#include <unistd.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace tenon::models {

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

private:
    int number_;
};

/// Throws "cannot ACTION PATH: " and the meaning of errno.
[[noreturn]] void fail_on_file(std::string_view action, const std::string& path);

/// The size of a regular file, following links; nothing for anything else.
std::optional<uint64_t> file_size(const std::string& path);

bool is_folder(const std::string& path);
void create_folders(const std::string& path);

/// What comes before the last slash, or "." if there is none.
std::string parent_folder(const std::string& path);

void write_all(int descriptor, std::string_view bytes, const std::string& path);

}  // namespace tenon::models
