#include "gguf/reader.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "gguf/diagnosis.h"

namespace tenon::gguf {
namespace {

class Parser {
public:
    explicit Parser(Input& input) : input_(input) {}

    Header parse(size_t max_tensor_name) {
        check_magic();
        const auto version = number<uint32_t>();
        if (version < oldest_version || version > newest_version) refuse(explain_version(version));
        const uint64_t tensors = length("the number of tensors", max_tensors);
        const uint64_t entries = length("the number of metadata entries", max_entries);

        Header header(version, max_tensor_name);
        for (uint64_t i = 0; i < entries; ++i) {
            place_ = {"the metadata", i, entries, {}};
            read_entry(header);
        }
        for (uint64_t i = 0; i < tensors; ++i) {
            place_ = {"the tensor table", i, tensors, {}};
            read_tensor(header);
        }
        input_.seek(round_up(input_.position(), header.alignment()));
        return header;
    }

private:
    /// What is being read, for messages.
    struct Place {
        const char* section;
        uint64_t index;
        uint64_t count;
        std::string name;
    };

    std::string where() const {
        if (place_.count == 0) return place_.section;
        const std::string name = place_.name.empty() ? "" : format(", {}", Quoted{place_.name});
        return format("{} (entry {} of {}{})", place_.section, place_.index + 1, place_.count, name);
    }

    [[noreturn]] void refuse(const std::string& reason) const { fail("{} {}", input_.name(), reason); }

    [[noreturn]] void invalid(const std::string& reason) const {
        refuse(format("is invalid in {}: {}. Download or convert it again.", where(), reason));
    }

    [[noreturn]] void cut_short(uint64_t needed) const {
        refuse(format("ends inside {}: {} of at least {} bytes. Download it again.", where(), Grouped{input_.size()},
                      Grouped{input_.position() + needed}));
    }

    void need(uint64_t bytes) const {
        if (bytes > input_.remaining()) [[unlikely]] {
            cut_short(bytes);
        }
    }

    /// Reports a rule of the Header's as a fault of the file.
    template <class Change>
    void apply(Change&& change) const {
        try {
            change();
        } catch (const Error& error) {
            invalid(error.what());
        }
    }

    template <class T>
    T number() {
        need(sizeof(T));
        T value{};
        input_.read(&value, sizeof value);
        return value;
    }

    uint64_t length(const char* what, uint64_t limit) {
        const auto value = number<uint64_t>();
        if (value > limit) [[unlikely]] {
            invalid(format("{} is {}, and the limit is {}", what, Grouped{value}, Grouped{limit}));
        }
        return value;
    }

    uint64_t string_length() {
        const uint64_t bytes = length("the length of a string", max_length);
        need(bytes);
        return bytes;
    }

    void read_name() {
        place_.name.resize(string_length());
        input_.read(place_.name.data(), place_.name.size());
    }

    void check_magic() {
        const uint64_t origin = input_.position();
        const auto first_bytes = [&](uint64_t most) {
            std::string start(std::min(input_.remaining(), most), '\0');
            input_.read(start.data(), start.size());
            input_.seek(origin);
            return start;
        };
        // An input of unknown size may end sooner than it takes to tell what else it is.
        const std::string start = first_bytes(magic.size());
        if (start.empty() || !magic.starts_with(start)) refuse(identify(first_bytes(identifying_bytes)));
        need(magic.size() + sizeof(uint32_t) + 2 * sizeof(uint64_t));
        input_.seek(origin + magic.size());
    }

    ValueType value_type() {
        const auto id = number<uint32_t>();
        const std::optional<ValueType> type = value_type_from_id(id);
        if (!type) invalid(format("{} is not a type of value", id));
        return *type;
    }

    Value read_value() {
        ValueType type = value_type();
        const bool is_array = type == ValueType::array;
        if (is_array) type = value_type();
        if (type == ValueType::array) refuse(format("has an array of arrays in {}, which is not supported.", where()));
        const uint64_t count = is_array ? length("the length of an array", max_length) : 1;

        Value value(type, is_array);
        if (type == ValueType::string) {
            need(count * sizeof(uint64_t));
            for (uint64_t i = 0; i < count; ++i) {
                const uint64_t bytes = string_length();
                input_.read(value.add_string(bytes), bytes);
            }
        } else {
            need(count * size_of(type));
            value.set_numbers(count, [&](char* bytes, size_t size) { input_.read(bytes, size); });
        }
        return value;
    }

    void read_entry(Header& header) {
        read_name();
        if (header.entries().find(place_.name) >= 0) invalid("the key occurs twice");
        Value value = read_value();
        apply([&] { header.set(place_.name, std::move(value)); });
    }

    void read_tensor(Header& header) {
        read_name();
        const auto dimensions = number<uint32_t>();
        if (dimensions > max_dimensions) {
            invalid(format("the tensor has {} dimensions, and the limit is {}", dimensions, max_dimensions));
        }
        std::array<int64_t, max_dimensions> shape = {1, 1, 1, 1};
        for (uint32_t i = 0; i < dimensions; ++i) shape[i] = number<int64_t>();
        const auto id = number<uint32_t>();
        const std::optional<Type> type = type_from_id(id);
        if (!type) refuse(explain_tensor_type(place_.name, id));

        const auto offset = number<uint64_t>();
        if (offset != header.data_bytes()) {
            invalid(format("the tensor's offset is {}, but the tensors before it take {} bytes", Grouped{offset},
                           Grouped{header.data_bytes()}));
        }
        apply([&] { header.add_tensor(place_.name, *type, shape); });
    }

    Input& input_;
    Place place_ = {"the header", 0, 0, {}};
};

}  // namespace

Header read_header(Input& input, size_t max_tensor_name) {
    return Parser(input).parse(max_tensor_name);
}

void require_all_data(const Input& input, const Header& header) {
    const NamedList<TensorEntry>& tensors = header.tensors();
    for (int64_t i = 0; i < tensors.size(); ++i) {
        if (tensors[i].bytes == 0 || tensors[i].offset + tensors[i].bytes <= input.remaining()) continue;
        fail("{} ends {} tensor {}: {} of {} bytes. Download it again.", input.name(),
             tensors[i].offset < input.remaining() ? "inside" : "before", Quoted{tensors[i].name},
             Grouped{input.size()}, Grouped{input.position() + header.data_bytes()});
    }
}

void read_data(Input& input, const Header& header, void* destination) {
    require_all_data(input, header);
    const uint64_t present = std::min(header.data_bytes(), input.remaining());
    input.read(destination, present);
    std::fill_n(static_cast<char*>(destination) + present, header.data_bytes() - present, 0);
}

}  // namespace tenon::gguf
