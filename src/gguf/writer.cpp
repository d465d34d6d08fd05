#include "gguf/writer.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace tenon::gguf {
namespace {

void write_padding(uint64_t written, uint32_t alignment, const Sink& sink) {
    static constexpr char zeros[256] = {};
    for (uint64_t left = round_up(written, alignment) - written; left > 0;) {
        const uint64_t count = std::min<uint64_t>(left, sizeof zeros);
        sink(zeros, count);
        left -= count;
    }
}

struct Encoder {
    const Sink& sink;
    uint64_t written = 0;

    void bytes(const void* data, size_t count) {
        if (count > 0) sink(data, count);
        written += count;
    }

    template <class T>
    void number(T value) {
        bytes(&value, sizeof value);
    }

    void string(std::string_view text) {
        number<uint64_t>(text.size());
        bytes(text.data(), text.size());
    }

    void entry(const Entry& entry) {
        const Value& value = entry.value;
        string(entry.name);
        if (value.is_array()) number(ValueType::array);
        number(value.type());
        if (value.is_array()) number<uint64_t>(value.count());
        if (value.type() == ValueType::string) {
            for (size_t i = 0; i < value.count(); ++i) string(value.string(i));
        } else {
            bytes(value.numbers().data(), value.numbers().size());
        }
    }

    void tensor(const TensorEntry& tensor) {
        uint32_t dimensions = max_dimensions;
        while (dimensions > 1 && tensor.shape[dimensions - 1] == 1) --dimensions;
        string(tensor.name);
        number(dimensions);
        bytes(tensor.shape.data(), dimensions * sizeof(int64_t));
        number(tensor.type);
        number(tensor.offset);
    }
};

}  // namespace

uint64_t write_header(const Header& header, const Sink& sink) {
    Encoder out{sink};
    out.bytes(magic.data(), magic.size());
    out.number(header.version());
    out.number(header.tensors().size());
    out.number(header.entries().size());
    for (int64_t i = 0; i < header.entries().size(); ++i) out.entry(header.entries()[i]);
    for (int64_t i = 0; i < header.tensors().size(); ++i) out.tensor(header.tensors()[i]);
    write_padding(out.written, header.alignment(), sink);
    return round_up(out.written, header.alignment());
}

void write_data(const Header& header, const TensorSource& source, const Sink& sink) {
    for (int64_t i = 0; i < header.tensors().size(); ++i) {
        const uint64_t bytes = header.tensors()[i].bytes;
        if (bytes > 0) source(i, sink);
        write_padding(bytes, header.alignment(), sink);
    }
}

}  // namespace tenon::gguf
