#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "models/checkpoint/checkpoint.h"
#include "models/checkpoint/metadata.h"
#include "models/library.h"

namespace tenon::models {
namespace {

/// Takes over a stream, which may be null. Returns null on failure.
gguf_context* read_stream(std::FILE* stream, ggml_context** tensors) {
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> owner(stream, std::fclose);
    return stream == nullptr ? nullptr : gguf_init_from_file_ptr(stream, {.no_alloc = true, .ctx = tensors});
}

gguf_context* read_header(const std::string& path, ggml_context** tensors) {
    // A stream, unlike a mapping, needs no address space for the data.
    std::error_code ignored;
    if (std::filesystem::is_regular_file(path, ignored)) {
        if (gguf_context* gguf = read_stream(std::fopen(path.c_str(), "rbe"), tensors)) return gguf;
    }
    // Either this says what is wrong, or the data is cut short: the library describes tensors with all of it or none.
    const gguf_context_ptr gguf(checked(gguf_init_from_file(path.c_str(), {.no_alloc = true, .ctx = nullptr})));
    std::vector<char> header(gguf_get_meta_size(gguf.get()));
    gguf_get_meta_data(gguf.get(), header.data());
    return checked(read_stream(fmemopen(header.data(), header.size(), "rb"), tensors), path.c_str());
}

/// Adds the file's tensors, and returns its metadata.
gguf_context_ptr add_file(Checkpoint& checkpoint, const std::string& path) {
    checkpoint.sources.push_back(path);
    ggml_context* described = nullptr;
    gguf_context_ptr gguf(read_header(path, &described));
    const ggml_context_ptr owner(described);

    // A file with no tensors may have no context.
    ggml_tensor* tensor = described == nullptr ? nullptr : ggml_get_first_tensor(described);
    for (int64_t id = 0; tensor != nullptr; tensor = ggml_get_next_tensor(described, tensor), ++id) {
        const size_t offset = gguf_get_data_offset(gguf.get()) + gguf_get_tensor_offset(gguf.get(), id);
        checkpoint.tensors.push_back({.name = tensor->name,
                                      .type = tensor->type,
                                      .shape = {std::to_array(tensor->ne)},
                                      .bytes = {},
                                      .file = checkpoint.sources.size() - 1,
                                      .offset = offset});
    }
    return gguf;
}

std::string part_suffix(int64_t index, int64_t count) {
    return tenon::format("-{:05}-of-{:05}.gguf", index + 1, count);
}

std::vector<std::string> find_parts(const std::string& path, int64_t index, int64_t count) {
    require(index < count && count <= UINT16_MAX, "{} claims to be part {} of {}", path, index + 1, count);
    const std::string suffix = part_suffix(index, count);
    require(path.ends_with(suffix), "{} is part {} of {}; to find the others, its name must end in {}", path, index + 1,
            count, suffix);

    constexpr int most_listed = 8;
    std::vector<std::string> parts;
    std::string listed;
    int missing = 0;
    for (int64_t part = 0; part < count; ++part) {
        const std::string& name =
            parts.emplace_back(path.substr(0, path.size() - suffix.size()) + part_suffix(part, count));
        if (access(name.c_str(), F_OK) != 0 && ++missing <= most_listed) listed += (missing > 1 ? ", " : "") + name;
    }
    require(missing == 0, "{} of the model's {} parts {} missing: {}{}", missing, count, missing == 1 ? "is" : "are",
            listed, missing > most_listed ? ", ..." : "");
    return parts;
}

Checkpoint open_parts(const std::vector<std::string>& parts) {
    Checkpoint checkpoint;
    for (int64_t index = 0; index < std::ssize(parts); ++index) {
        gguf_context_ptr gguf = add_file(checkpoint, parts[index]);
        const Metadata split(gguf.get(), "split.");
        require(split.count("no", 0, 0) == index && split.count("count", 0, 0) == std::ssize(parts),
                "{} is not part {} of {}, as its name says", parts[index], index + 1, parts.size());
        if (index == 0) checkpoint.metadata = std::move(gguf);
    }

    std::set<std::string_view> names;
    for (const StoredTensor& tensor : checkpoint.tensors) {
        require(names.insert(tensor.name).second, "{} repeats tensor '{}' of an earlier part", parts[tensor.file],
                tensor.name);
    }
    const int64_t expected = Metadata(checkpoint.metadata.get()).count("split.tensors.count", std::ssize(names), 0);
    require(expected == std::ssize(names), "{} promises {} tensors, but the parts hold {}", parts[0], expected,
            names.size());
    return checkpoint;
}

}  // namespace

Checkpoint read_gguf_headers(const std::string& path) {
    Checkpoint checkpoint;
    checkpoint.metadata = add_file(checkpoint, path);
    const Metadata split(checkpoint.metadata.get(), "split.");
    const int64_t count = split.count("count", 0, 0);
    if (count > 1) return open_parts(find_parts(path, split.count("no", 0, 0), count));
    return checkpoint;
}

void map_gguf_data(Checkpoint& checkpoint) {
    for (const std::string& path : checkpoint.sources) checkpoint.files.emplace_back(path);
    for (StoredTensor& tensor : checkpoint.tensors) {
        const std::span<const std::byte> bytes = checkpoint.files[tensor.file].bytes();
        const size_t end = tensor.offset + tensor.size();
        require(end <= bytes.size(), "{} ends inside tensor '{}': {} of at least {} bytes. Download it again.",
                checkpoint.sources[tensor.file], tensor.name, Grouped{bytes.size()}, Grouped{end});
        tensor.bytes = bytes.subspan(tensor.offset, tensor.size());
    }
}

Checkpoint open_gguf(const std::string& path) {
    Checkpoint checkpoint = read_gguf_headers(path);
    map_gguf_data(checkpoint);
    return checkpoint;
}

}  // namespace tenon::models
