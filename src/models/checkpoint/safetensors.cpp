#include "models/checkpoint/safetensors.h"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "base/error.h"
#include "base/quoted.h"
#include "models/hub/text_file.h"
#include "models/json.h"

namespace tenon::models {
namespace {

using nlohmann::json;

/// The format's own limit.
constexpr uint64_t largest_header = 100'000'000;

bool exists(const std::string& path) {
    return access(path.c_str(), F_OK) == 0;
}

bool has_prefix(const std::string& name, Prefixes prefixes) {
    return std::ranges::any_of(prefixes, [&](const std::string& prefix) { return name.starts_with(prefix); });
}

std::vector<uint64_t> whole_numbers(const json& entry, const char* key) {
    const auto list = entry.find(key);
    require(list != entry.end() && list->is_array() && std::ranges::all_of(*list, &json::is_number_unsigned),
            "its {} is not a list of whole numbers", key);
    return list->get<std::vector<uint64_t>>();
}

ggml_type element_type(const json& entry) {
    const auto dtype = entry.find("dtype");
    require(dtype != entry.end() && dtype->is_string(), "it has no dtype");
    const auto& name = dtype->get_ref<const std::string&>();
    if (name == "F32") return GGML_TYPE_F32;
    if (name == "F16") return GGML_TYPE_F16;
    if (name == "BF16") return GGML_TYPE_BF16;
    fail("its type is {}, and only F32, F16 and BF16 are supported", name);
}

/// A tensor, and where it lies among the data.
struct Entry {
    StoredTensor tensor;
    uint64_t begin;
    uint64_t end;
};

Entry read_entry(const std::string& name, const json& entry) {
    StoredTensor tensor;
    tensor.name = name;
    tensor.type = element_type(entry);

    const std::vector<uint64_t> extents = whole_numbers(entry, "shape");
    require(extents.size() <= GGML_MAX_DIMS, "it has {} dimensions", extents.size());
    int64_t size = ggml_type_size(tensor.type);
    for (size_t axis = 0; axis < extents.size(); ++axis) {
        require(extents[axis] != 0, "it is empty");
        require(!__builtin_mul_overflow(size, extents[axis], &size), "its shape is too large");
        tensor.shape.extents[extents.size() - 1 - axis] = static_cast<int64_t>(extents[axis]);
    }

    const std::vector<uint64_t> range = whole_numbers(entry, "data_offsets");
    require(range.size() == 2 && range[0] <= range[1] && range[1] - range[0] == static_cast<uint64_t>(size),
            "its data_offsets do not span the {} bytes of its shape", size);
    require(range[1] <= INT64_MAX, "its data_offsets are too large");
    return {std::move(tensor), range[0], range[1]};
}

std::vector<StoredTensor> read_file_tensors(const std::string& path, std::span<const std::byte> bytes,
                                            Prefixes unused) {
    const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    require(!text.starts_with("version https://git-lfs"), "{} is a Git LFS pointer, not the weights; run git lfs pull",
            path);
    uint64_t length = 0;
    require(text.size() > sizeof length && text[sizeof length] == '{', "{} is not a safetensors file", path);
    std::memcpy(&length, text.data(), sizeof length);
    require(length <= largest_header && length <= text.size() - sizeof length,
            "{} claims a header of {} bytes, in a file of {}. Download it again.", path, Grouped{length},
            Grouped{text.size()});
    const json header = parse_json(std::string(text.substr(sizeof length, length)), "the header of " + path);

    std::vector<Entry> entries;
    for (const auto& item : header.items()) {
        if (item.key() == "__metadata__" || has_prefix(item.key(), unused)) continue;
        try {
            entries.push_back(read_entry(item.key(), item.value()));
        } catch (const Error& error) {
            fail("{}: tensor {}: {}", path, Quoted{item.key()}, error.what());
        }
    }
    std::ranges::sort(entries, {}, &Entry::begin);

    const uint64_t data_start = sizeof length + length;
    std::vector<StoredTensor> tensors;
    uint64_t reached = 0;
    for (auto& [tensor, begin, end] : entries) {
        if (begin < reached)
            fail("{}: tensors {} and {} overlap", path, Quoted{tensors.back().name}, Quoted{tensor.name});
        require(data_start + end <= bytes.size(), "{} ends {} tensor {}: {} of {} bytes. Download it again.", path,
                data_start + begin < bytes.size() ? "inside" : "before", Quoted{tensor.name}, Grouped{bytes.size()},
                Grouped{data_start + entries.back().end});
        tensor.bytes = bytes.subspan(data_start + begin, end - begin);
        tensors.push_back(std::move(tensor));
        reached = end;
    }
    return tensors;
}

/// For each shard, the tensors to take from it.
std::map<std::string, std::set<std::string>> read_index(const std::string& path, Prefixes unused) {
    const json index = read_json_file(path);
    const auto map = index.find("weight_map");
    require(map != index.end() && map->is_object(), "{} has no weight_map", path);
    std::map<std::string, std::set<std::string>> shards;
    for (const auto& item : map->items()) {
        if (has_prefix(item.key(), unused)) continue;
        require(item.value().is_string(), "{} gives no file name for tensor '{}'", path, item.key());
        const auto& name = item.value().get_ref<const std::string&>();
        require(name.find_first_of(std::string_view("/\\\0", 3)) == std::string::npos && name.ends_with(".safetensors"),
                "{} names {}, which is not a safetensors file in the same folder", path, Quoted{name});
        shards[name].insert(item.key());
    }
    return shards;
}

}  // namespace

void add_safetensors(Checkpoint& checkpoint, const std::string& folder, Prefixes unused) {
    const std::string single = folder + "/model.safetensors";
    const std::string index = single + ".index.json";
    if (exists(single)) {
        checkpoint.tensors = read_file_tensors(single, checkpoint.files.emplace_back(single).bytes(), unused);
        return;
    }
    require(exists(index),
            "{} has neither model.safetensors nor model.safetensors.index.json; other weight formats are not read",
            folder);

    for (auto& [shard, wanted] : read_index(index, unused)) {
        const std::string path = tenon::format("{}/{}", folder, shard);
        for (StoredTensor& tensor : read_file_tensors(path, checkpoint.files.emplace_back(path).bytes(), unused)) {
            require(wanted.erase(tensor.name) == 1, "{} holds tensor '{}', which the index does not put there", path,
                    tensor.name);
            tensor.file = checkpoint.files.size() - 1;
            checkpoint.tensors.push_back(std::move(tensor));
        }
        if (!wanted.empty()) fail("{} lacks tensor '{}', which the index puts there", path, *wanted.begin());
    }
}

}  // namespace tenon::models
