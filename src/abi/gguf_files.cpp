// The functions of gguf.h that open and write files.

#include <cstring>
#include <memory>
#include <vector>

#include "abi/boundary.h"
#include "abi/gguf_context.h"
#include "abi/tensor.h"
#include "base/atomic_file.h"
#include "base/file_clues.h"
#include "base/file_damage.h"
#include "base/log.h"
#include "base/mapped_file.h"
#include "base/quoted.h"
#include "ggml-backend.h"
#include "ggml-cpp.h"
#include "gguf/reader.h"
#include "gguf/writer.h"
#include "tenon.h"

using namespace tenon;
using namespace tenon::abi;

static_assert(GGUF_VERSION == gguf::newest_version && GGUF_DEFAULT_ALIGNMENT == gguf::default_alignment);
static_assert(GGML_MAX_NAME == gguf::usual_max_tensor_name + 1 && GGML_MAX_DIMS == gguf::max_dimensions);

namespace {

ggml_context_ptr make_tensors(gguf::Input& input, const gguf::Header& header, bool no_alloc) {
    // A header with nothing after it is a complete thing of its own; one with part of its data is a cut file.
    if (!no_alloc || input.remaining() > 0) gguf::require_all_data(input, header);

    const auto& tensors = header.tensors();
    const size_t data_bytes = no_alloc ? 0 : GGML_PAD(header.data_bytes(), GGML_MEM_ALIGN);
    const size_t objects = tensors.size() + (no_alloc ? 0 : 1);
    ggml_context_ptr context(ggml_init({objects * ggml_tensor_overhead() + data_bytes, nullptr, no_alloc}));
    if (!context) fail("cannot load {}: {}", input.name(), tenon_last_error());

    std::byte* data = nullptr;
    if (!no_alloc) {
        ggml_tensor* all = new_tensor(context.get(), {Type::i8, {static_cast<int64_t>(header.data_bytes()), 1, 1, 1}});
        set_name(*all, "GGUF tensor data binary blob");
        data = static_cast<std::byte*>(all->data);
        gguf::read_data(input, header, data);
    }
    context->no_alloc = true;
    for (int64_t i = 0; i < tensors.size(); ++i) {
        const auto& shape = tensors[i].shape;
        ggml_tensor* tensor = new_tensor(context.get(), {tensors[i].type, {shape[0], shape[1], shape[2], shape[3]}});
        set_name(*tensor, tensors[i].name);
        if (data != nullptr) tensor->data = data + tensors[i].offset;
    }
    context->no_alloc = no_alloc;
    return context;
}

gguf_context* finish_opening(gguf::Input& input, gguf::Header header, gguf_init_params params) {
    auto gguf = std::make_unique<gguf_context>();
    gguf->header = std::move(header);
    gguf->data_offset = input.position();
    if (params.ctx != nullptr) *params.ctx = make_tensors(input, gguf->header, params.no_alloc).release();
    return gguf.release();
}

gguf_context* open_input(gguf::Input& input, gguf_init_params params) {
    return finish_opening(input, gguf::read_header(input, max_name() - 1), params);
}

gguf::Header read_file_header(gguf::Input& input, std::string_view bytes) try {
    return gguf::read_header(input, max_name() - 1);
} catch (const Error&) {
    const auto damage = bytes.starts_with(gguf::magic) ? explain_broken_header(bytes, input.position()) : std::nullopt;
    if (damage) fail("{} {}", input.name(), *damage);
    throw;
}

/// Refuses only what is certain, since a GGUF file may hold any values and be followed by anything.
void look_for_damage(const gguf::Input& input, const gguf::Header& header, std::string_view bytes) {
    std::vector<Extent> extents;
    for (int64_t i = 0; i < header.tensors().size(); ++i) {
        const gguf::TensorEntry& tensor = header.tensors()[i];
        if (tensor.bytes == 0) continue;
        const auto row = static_cast<uint64_t>(row_bytes(tensor.type, tensor.shape[0]));
        extents.push_back({tensor.name, input.position() + tensor.offset, tensor.bytes, row});
    }
    if (extents.empty() || extents.back().end() > bytes.size()) return;

    const TensorFile file{bytes, extents};
    const auto report = [&](const std::optional<Damage>& damage, bool may_refuse) {
        if (!damage) return;
        const std::string complaint = input.name() + " " + damage->explanation;
        if (may_refuse && damage->spoils_tensors) fail("{}", complaint);
        log(LogLevel::warning, "warning: {}", with_clues(complaint, input.name()));
    };
    report(explain_excess(file, header.alignment()), true);
    // Other files than models may well end in zeros: a cache that is part full, or an optimiser's state.
    report(explain_zero_tail(file), header.entries().find("tokenizer.ggml.model") >= 0);
}

gguf_context* open_file(const std::string& path, gguf_init_params params) {
    require_readable_file(path);
    const MappedFile file(path);
    gguf::Input input(path, file.bytes());
    try {
        gguf::Header header = read_file_header(input, as_text(file.bytes()));
        if (params.ctx != nullptr) look_for_damage(input, header, as_text(file.bytes()));
        return finish_opening(input, std::move(header), params);
    } catch (const Error& error) {
        fail("{}", with_clues(error.what(), path));
    }
}

/// Runs before the file is opened, so that a mistake does not destroy an existing one.
void check_sources(const gguf_context& gguf) {
    const auto& tensors = gguf.header.tensors();
    for (int64_t i = 0; i < tensors.size(); ++i) {
        if (tensors[i].bytes == 0) continue;
        const Quoted name{tensors[i].name};
        const auto found = gguf.sources.find(i);
        require(found != gguf.sources.end() && found->second.data != nullptr,
                "cannot write tensor {}: it has no data. Give it some with gguf_set_tensor_data.", name);
        const ggml_tensor& source = found->second;
        const bool bare_pointer = source.nb[0] == 0;
        if (bare_pointer) continue;
        require(ggml_is_contiguous(&source), "cannot write tensor {}: it is not contiguous", name);
        // After gguf_set_tensor_type, the client may have converted the data in place.
        require(ggml_nbytes(&source) >= tensors[i].bytes,
                "cannot write tensor {} as {}: that takes {} bytes, and it has {}", name, tensors[i].type,
                Grouped{tensors[i].bytes}, Grouped{ggml_nbytes(&source)});
    }
}

void send_tensor(const ggml_tensor& source, size_t bytes, const gguf::Sink& sink) {
    if (source.buffer == nullptr || ggml_backend_buffer_is_host(source.buffer)) return sink(source.data, bytes);
    std::vector<std::byte> piece(std::min(bytes, size_t{16} << 20));
    for (size_t offset = 0; offset < bytes; offset += piece.size()) {
        piece.resize(std::min(piece.size(), bytes - offset));
        ggml_backend_tensor_get(&source, piece.data(), offset, piece.size());
        sink(piece.data(), piece.size());
    }
}

void write_to(const gguf::Sink& sink, const gguf_context& gguf, bool only_meta) {
    const auto source = [&](int64_t index, const gguf::Sink& to) {
        send_tensor(gguf.sources.at(index), gguf.header.tensors()[index].bytes, to);
    };
    gguf::write_header(gguf.header, sink);
    if (!only_meta) gguf::write_data(gguf.header, source, sink);
}

/// Replaces the file and does not overwrite it, since the tensors may be mapped from it.
void write_file(const gguf_context& gguf, const std::string& path, bool only_meta) {
    AtomicFile file(path, AtomicFile::IfIrreplaceable::overwrite);
    // A header comes a few bytes at a time.
    constexpr size_t most_held = size_t{1} << 16;
    std::string held;
    const auto sink = [&](const void* bytes, size_t count) {
        if (held.size() + count > most_held) file.write(std::exchange(held, {}));
        if (count > most_held) return file.write(bytes, count);
        held.append(static_cast<const char*>(bytes), count);
    };
    write_to(sink, gguf, only_meta);
    file.write(held);
    file.commit();
}

void write_stream(const gguf_context& gguf, FILE* stream, bool only_meta) {
    const auto sink = [&](const void* bytes, size_t count) {
        if (std::fwrite(bytes, 1, count, stream) != count) fail_on_file("write", "the stream");
    };
    write_to(sink, gguf, only_meta);
    if (std::fflush(stream) != 0) fail_on_file("write", "the stream");
}

const gguf_context& writable(const gguf_context* gguf, bool only_meta) {
    const gguf_context& context = deref(gguf, "the GGUF context to write");
    if (!only_meta) check_sources(context);
    return context;
}

}  // namespace

gguf_context* gguf_init_empty() {
    return guard_reporting<gguf_context*>(nullptr, [] { return new gguf_context; });
}

gguf_context* gguf_init_from_file(const char* path, gguf_init_params params) {
    return guard_reporting<gguf_context*>(nullptr,
                                          [&] { return open_file(std::string(text_of(path, "path")), params); });
}

gguf_context* gguf_init_from_file_ptr(FILE* stream, gguf_init_params params) {
    return guard_reporting<gguf_context*>(nullptr, [&] {
        gguf::Input input("the stream", &deref(stream, "the stream to read"));
        return open_input(input, params);
    });
}

gguf_context* gguf_init_from_buffer(const void* data, size_t size, gguf_init_params params) {
    return guard_reporting<gguf_context*>(nullptr, [&] {
        gguf::Input input("the buffer", {&deref(static_cast<const std::byte*>(data), "the buffer to read"), size});
        return open_input(input, params);
    });
}

gguf_context* gguf_init_from_callback(gguf_reader_callback_t callback, void* user_data, size_t max_chunk_read,
                                      uint64_t max_expected_size, gguf_init_params params) {
    return guard_reporting<gguf_context*>(nullptr, [&] {
        if (callback == nullptr) fail_null("the callback");
        const size_t most = max_chunk_read != 0 ? max_chunk_read : SIZE_MAX;
        gguf::Input input("the callback's data", max_expected_size, [=](void* to, uint64_t position, size_t count) {
            return callback(user_data, to, position, std::min(count, most));
        });
        return open_input(input, params);
    });
}

void gguf_free(gguf_context* gguf) {
    delete gguf;
}

uint32_t gguf_get_version(const gguf_context* gguf) {
    return guard([&] { return header_of(gguf).version(); });
}

size_t gguf_get_alignment(const gguf_context* gguf) {
    return guard([&] { return header_of(gguf).alignment(); });
}

size_t gguf_get_data_offset(const gguf_context* gguf) {
    return guard([&] { return deref(gguf, "the GGUF context").data_offset; });
}

bool gguf_write_to_file(const gguf_context* gguf, const char* path, bool only_meta) {
    return guard_reporting(false, [&] {
        write_file(writable(gguf, only_meta), std::string(text_of(path, "path")), only_meta);
        return true;
    });
}

bool gguf_write_to_file_ptr(const gguf_context* gguf, FILE* stream, bool only_meta) {
    return guard_reporting(false, [&] {
        write_stream(writable(gguf, only_meta), &deref(stream, "the stream to write"), only_meta);
        return true;
    });
}

size_t gguf_get_meta_size(const gguf_context* gguf) {
    return guard([&] { return gguf::write_header(header_of(gguf), [](const void*, size_t) {}); });
}

void gguf_get_meta_data(const gguf_context* gguf, void* destination) {
    guard([&] {
        auto* next = &deref(static_cast<std::byte*>(destination), "the destination of gguf_get_meta_data");
        gguf::write_header(header_of(gguf), [&](const void* bytes, size_t count) {
            std::memcpy(next, bytes, count);
            next += count;
        });
    });
}
