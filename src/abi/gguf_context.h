#pragma once

#include <string_view>
#include <unordered_map>

#include "abi/tensor.h"
#include "base/error.h"
#include "gguf.h"
#include "gguf/header.h"

struct gguf_context {
    tenon::gguf::Header header{tenon::gguf::newest_version, tenon::abi::max_name() - 1};
    /// Where the data section starts in the file that was read.
    uint64_t data_offset = 0;
    /// By tensor number, where to find the bytes to write: a copy of the tensor that was added, as its context may be
    /// gone by then, or a blank one with only `data`.
    std::unordered_map<int64_t, tenon::abi::LooseTensor> sources;
};

namespace tenon::abi {

template <class Context>
auto& header_of(Context* gguf) {
    require(gguf != nullptr, "gguf: the context is NULL; check the result of gguf_init_from_file");
    return gguf->header;
}

inline std::string_view text_of(const char* text, const char* what) {
    require(text != nullptr, "gguf: a {} is NULL", what);
    return text;
}

template <class Item>
const Item& item_at(const gguf::NamedList<Item>& list, int64_t index, const char* what) {
    require(index >= 0 && index < list.size(), "gguf: there is no {} number {}; there are {}", what, index,
            list.size());
    return list[index];
}

}  // namespace tenon::abi
