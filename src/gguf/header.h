#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "gguf/named_list.h"
#include "gguf/value.h"
#include "types/type.h"

namespace tenon::gguf {

inline constexpr std::string_view magic = "GGUF";
inline constexpr uint32_t oldest_version = 2;
inline constexpr uint32_t newest_version = 3;

inline constexpr std::string_view alignment_key = "general.alignment";
inline constexpr uint32_t default_alignment = 32;

inline constexpr uint32_t max_dimensions = 4;
/// What every program can read. Some are built for longer names.
inline constexpr size_t usual_max_tensor_name = 63;
/// Far beyond any disk, and low enough that adding an offset or padding cannot overflow.
inline constexpr uint64_t max_data_bytes = uint64_t{1} << 62;

struct Entry {
    std::string name;
    Value value;
};

struct TensorEntry {
    std::string name;
    Type type;
    std::array<int64_t, max_dimensions> shape;
    /// From the start of the data section.
    uint64_t offset;
    uint64_t bytes;
};

/// Everything in a GGUF file before the tensor data. It is always consistent: the tensors lie end to end in order,
/// each padded to the alignment. A change that fails leaves it as it was.
class Header {
public:
    explicit Header(uint32_t version = newest_version, size_t max_tensor_name = usual_max_tensor_name)
        : version_(version), max_tensor_name_(max_tensor_name) {}

    uint32_t version() const { return version_; }
    uint32_t alignment() const { return alignment_; }
    const NamedList<Entry>& entries() const { return entries_; }
    const NamedList<TensorEntry>& tensors() const { return tensors_; }

    /// The size of the data section, with the padding after the last tensor.
    uint64_t data_bytes() const;

    /// Puts the entry last, dropping an earlier one of that name.
    void set(std::string key, Value value);

    /// Returns the index that the entry had, or -1.
    int64_t remove(std::string_view key);

    void add_tensor(std::string name, Type type, const std::array<int64_t, max_dimensions>& shape);
    void set_tensor_type(int64_t index, Type type);

private:
    void set_alignment(uint32_t alignment);
    void place_tensors_from(int64_t first);

    uint32_t version_;
    size_t max_tensor_name_;
    uint32_t alignment_ = default_alignment;
    NamedList<Entry> entries_;
    NamedList<TensorEntry> tensors_;
};

}  // namespace tenon::gguf
