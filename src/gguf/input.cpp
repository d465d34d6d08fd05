#include "gguf/input.h"

#include <cerrno>

#include "base/error.h"

namespace tenon::gguf {

Input::Input(std::string name, FILE* stream) : name_(std::move(name)), stream_(stream) {
    const off_t start = ftello(stream);
    const off_t end = start >= 0 && fseeko(stream, 0, SEEK_END) == 0 ? ftello(stream) : -1;
    if (end < 0) fail("cannot find the size of {}: {}. Save it to a file first.", name_, std::strerror(errno));
    size_ = end;
    seek(start);
}

void Input::seek(uint64_t position) {
    // Some streams cannot stand beyond their end, where nothing is read anyway.
    if (stream_ != nullptr && fseeko(stream_, static_cast<off_t>(position), SEEK_SET) != 0 && position <= size_) {
        fail("cannot seek to byte {} of {}: {}", Grouped{position}, name_, std::strerror(errno));
    }
    position_ = position;
}

void Input::read_stream(void* destination, size_t count) {
    if (count == 0 || std::fread(destination, 1, count, stream_) == count) return;
    const char* cause = std::ferror(stream_) != 0 ? std::strerror(errno) : "it became shorter while it was read";
    fail("cannot read {} at byte {}: {}", name_, Grouped{position_}, cause);
}

void Input::read_source(void* destination, size_t count) const {
    for (size_t done = 0; done < count;) {
        const size_t got = source_(static_cast<std::byte*>(destination) + done, position_ + done, count - done);
        require(got > 0, "{} ends at byte {}, before the file does", name_, Grouped{position_ + done});
        done += got;
    }
}

}  // namespace tenon::gguf
