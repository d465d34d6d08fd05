// whisper.cpp's file is a run of 32-bit integers and data: a magic number, the sizes, the mel filters, the tokens, and
// then each tensor after its rank, name length, type, shape and name.

#include "models/convert/whisper.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/atomic_file.h"
#include "models/checkpoint/safetensors.h"
#include "models/convert/cache.h"
#include "models/convert/tensor_encoder.h"
#include "models/hub/text_file.h"
#include "models/integrity/source_watch.h"
#include "models/tokenizer/spelling.h"

namespace tenon::models {
namespace {

using nlohmann::json;

void append(std::string& bytes, int64_t number) {
    const auto word = static_cast<int32_t>(number);
    bytes.append(reinterpret_cast<const char*>(&word), sizeof word);
}

/// Slaney's scale: three mels for each 200 Hz up to 1 kHz, and then 27 for each factor of 6.4.
double hertz_of(double mel) {
    return mel < 15 ? mel * 200 / 3 : 1000 * std::pow(6.4, (mel - 15) / 27);
}

/// Triangles of equal area over the spectrum of 400 samples at 16 kHz.
void append_mel_filters(std::string& bytes, int64_t count) {
    constexpr int bins = 201;
    constexpr double hertz_per_bin = 40;
    const double highest_mel = 15 + 27 * std::log(8.0) / std::log(6.4);
    const auto edge = [&](int64_t index) {
        return hertz_of(highest_mel * static_cast<double>(index) / static_cast<double>(count + 1));
    };
    append(bytes, count);
    append(bytes, bins);
    for (int64_t filter = 0; filter < count; ++filter) {
        const double low = edge(filter), peak = edge(filter + 1), high = edge(filter + 2);
        for (int bin = 0; bin < bins; ++bin) {
            const double hertz = bin * hertz_per_bin;
            const double height = std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
            const auto weight = static_cast<float>(std::max(height, 0.0) * 2 / (high - low));
            bytes.append(reinterpret_cast<const char*>(&weight), sizeof weight);
        }
    }
}

/// whisper.cpp names the special tokens after these by itself.
void append_tokens(std::string& bytes, const std::string& folder) {
    const bool is_whole = size_of_file(folder + "/tokenizer.json").has_value();
    const std::string path = folder + (is_whole ? "/tokenizer.json" : "/vocab.json");
    const json document = read_json_file(path);
    const json ids = is_whole ? document.value("/model/vocab"_json_pointer, json()) : document;
    require(ids.is_object(), "{} has no vocabulary of names and ids", path);
    std::vector<std::string> tokens(ids.size());
    for (const auto& [name, id] : ids.items()) {
        require(id.is_number_unsigned() && id < tokens.size(), "{}: the ids do not count up from 0", path);
        tokens[id.get<size_t>()] = unspell_bytes(name);
    }
    append(bytes, std::ssize(tokens));
    for (const std::string& token : tokens) {
        append(bytes, std::ssize(token));
        bytes += token;
    }
}

std::string file_header(const std::string& folder) {
    const json config = read_json_file(folder + "/config.json");
    const auto size = [&](const char* key, int64_t most) {
        const json value = config.value(key, json());
        require(value.is_number_unsigned() && value > 0 && value <= most,
                "{}/config.json: {} is not a whole number from 1 to {}", folder, key, most);
        return value.get<int64_t>();
    };
    require(config.value("activation_function", json("gelu")) == "gelu" &&
                config.value("scale_embedding", json(false)) == false,
            "{}/config.json: whisper.cpp has only the gelu activation, and no scale_embedding", folder);
    constexpr int64_t most_mels = 1024;
    std::string bytes = "lmgg";
    for (const char* key :
         {"vocab_size", "max_source_positions", "d_model", "encoder_attention_heads", "encoder_layers",
          "max_target_positions", "d_model", "decoder_attention_heads", "decoder_layers"}) {
        append(bytes, size(key, max_width));
    }
    append(bytes, size("num_mel_bins", most_mels));
    append(bytes, GGML_FTYPE_MOSTLY_F16);
    append_mel_filters(bytes, size("num_mel_bins", most_mels));
    append_tokens(bytes, folder);
    return bytes;
}

/// From the names of `transformers` to those of OpenAI's own checkpoints, a part at a time.
std::string original_name(std::string name) {
    constexpr std::pair<std::string_view, std::string_view> renamings[] = {
        {"model.", ""},
        {".layers.", ".blocks."},
        {".self_attn_layer_norm.", ".attn_ln."},
        {".encoder_attn_layer_norm.", ".cross_attn_ln."},
        {".final_layer_norm.", ".mlp_ln."},
        {"encoder.layer_norm.", "encoder.ln_post."},
        {"decoder.layer_norm.", "decoder.ln."},
        {".self_attn.", ".attn."},
        {".encoder_attn.", ".cross_attn."},
        {".q_proj.", ".query."},
        {".k_proj.", ".key."},
        {".v_proj.", ".value."},
        {".out_proj.", ".out."},
        {".fc1.", ".mlp.0."},
        {".fc2.", ".mlp.2."},
        {".embed_tokens.", ".token_embedding."},
        {".embed_positions.weight", ".positional_embedding"},
    };
    for (const auto& [from, to] : renamings) {
        if (const size_t at = name.find(from); at != std::string::npos) name.replace(at, from.size(), to);
    }
    return name;
}

ggml_type stored_type(const StoredTensor& tensor) {
    return tensor.shape.rank() > 1 && !tensor.name.ends_with("positional_embedding") ? GGML_TYPE_F16 : GGML_TYPE_F32;
}

std::string tensor_header(const StoredTensor& tensor) {
    // A convolution's bias is a column, so that it can be added to each channel's row.
    const bool is_column = tensor.name.starts_with("encoder.conv") && tensor.name.ends_with(".bias");
    const Shape shape = is_column ? Shape{{1, tensor.shape.row_length(), 1, 1}} : tensor.shape;
    std::string bytes;
    for (const int64_t number : {int64_t{shape.rank()}, std::ssize(tensor.name), int64_t{stored_type(tensor)}})
        append(bytes, number);
    for (int axis = 0; axis < shape.rank(); ++axis) append(bytes, shape.extents[axis]);
    return bytes + tensor.name;
}

/// whisper.cpp takes the token embedding for the output.
void drop_tied_output(std::vector<StoredTensor>& tensors, const std::string& folder) {
    const auto output = std::ranges::find(tensors, "proj_out.weight", &StoredTensor::name);
    if (output == tensors.end()) return;
    const auto embedding = std::ranges::find(tensors, "decoder.token_embedding.weight", &StoredTensor::name);
    require(embedding != tensors.end() && std::ranges::equal(embedding->bytes, output->bytes),
            "{}: proj_out.weight differs from the token embedding, and whisper.cpp has only that", folder);
    tensors.erase(output);
}

}  // namespace

bool is_whisper_folder(const std::string& folder) {
    return read_json_file(folder + "/config.json").value("model_type", json()) == "whisper";
}

std::string runnable_whisper(const LocatedModel& model, const ConvertOptions& options) {
    if (model.kind == LocatedModel::Kind::file) return model.path;
    require(options.type.empty(), "a Whisper model is converted only to F16; leave out --type");
    const SourceWatch watch(folder_sources(model.path));
    const std::string header = file_header(model.path);
    Checkpoint source;
    add_safetensors(source, model.path, {});
    for (StoredTensor& tensor : source.tensors) tensor.name = original_name(tensor.name);
    drop_tied_output(source.tensors, model.path);

    uint64_t total = header.size();
    for (const StoredTensor& tensor : source.tensors)
        total += tensor_header(tensor).size() + ggml_row_size(stored_type(tensor), tensor.shape.elements());
    const CachedConversion cached(model, "f16", "bin");
    if (size_of_file(cached.path()) == total) return cached.path();

    AtomicFile file(cached.path());
    uint64_t done = 0;
    const auto write = [&](std::span<const std::byte> bytes) {
        if (options.cancelled && options.cancelled()) throw Cancelled();
        file.write(bytes.data(), bytes.size());
        done += bytes.size();
        if (options.progress) options.progress(done, total);
    };
    write(std::as_bytes(std::span(header)));
    TensorEncoder encoder(options.threads);
    for (const StoredTensor& tensor : source.tensors) {
        const std::string start = tensor_header(tensor);
        write(std::as_bytes(std::span(start)));
        encoder.encode(tensor, stored_type(tensor), write);
    }
    watch.require_unchanged();
    file.commit();
    cached.remove_older_states();
    return cached.path();
}

}  // namespace tenon::models
