#include "gguf/diagnosis.h"

#include <algorithm>

#include "base/format.h"
#include "gguf/header.h"

namespace tenon::gguf {
namespace {

using namespace std::string_view_literals;

constexpr const char* reconvert =
    "Download a GGUF file of the model, or convert its original weights with `tenon convert`.";
constexpr const char* convert_safetensors =
    "Download a GGUF file of the model, or convert its safetensors with `tenon convert`.";
constexpr const char* decompress = "Unpack it first.";

struct Signature {
    std::string_view start;
    const char* what;
    const char* advice;
};

constexpr Signature signatures[] = {
    {"lmgg", "a model in the GGML format",
     "That format came before GGUF, and whisper.cpp still reads its own models in it."},
    {"fmgg", "a model in the old GGMF format", reconvert},
    {"tjgg", "a model in the old GGJT format", reconvert},
    {"algg", "an adapter in the old GGLA format", "Convert the original adapter again."},
    {"PK\x03\x04", "a zip archive, such as a PyTorch checkpoint", convert_safetensors},
    {"\x80\x02", "a Python pickle, such as a PyTorch checkpoint", convert_safetensors},
    {"\x1f\x8b", "compressed with gzip", decompress},
    {"\x28\xb5\x2f\xfd", "compressed with zstd", decompress},
    {"\xfd\x37zXZ", "compressed with xz", decompress},
};

std::string not_gguf(std::string_view what, std::string_view advice) {
    return format("is {}, not a GGUF file. {}", what, advice);
}

bool is_control(char c) {
    return static_cast<unsigned char>(c) < 0x20 || c == 0x7f;
}

bool is_text(std::string_view bytes) {
    return std::none_of(bytes.begin(), bytes.end(),
                        [](char c) { return is_control(c) && c != '\n' && c != '\r' && c != '\t'; });
}

/// Such a file starts with the 64-bit length of a JSON object, then the object.
bool is_safetensors(std::string_view bytes) {
    return bytes.size() > 9 && bytes.substr(4, 5) == "\0\0\0\0{"sv;
}

std::string identify_text(std::string_view text) {
    if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
    if (text.starts_with("version https://git-lfs.")) {
        return not_gguf("a Git LFS pointer", "Run `git lfs pull` in its repository, or download the file itself.");
    }
    if (text.starts_with('<')) {
        return not_gguf("a web page",
                        "Download it from a direct link: on Hugging Face, one with /resolve/ in place of /blob/.");
    }
    return not_gguf(format("text that starts with {}", Quoted{text}),
                    "If that is a server's error message, deal with it and download the file again.");
}

}  // namespace

std::string identify(std::string_view start) {
    if (start.empty()) return "is empty. Download it again.";
    if (is_safetensors(start)) {
        return not_gguf("a safetensors file",
                        "Use the folder that holds it and its config.json, or convert that with `tenon convert`.");
    }
    for (const Signature& signature : signatures) {
        if (start.starts_with(signature.start)) return not_gguf(signature.what, signature.advice);
    }
    if (start.find_first_not_of('\0') == std::string_view::npos) {
        return "starts with zeros in place of a GGUF header: its download or conversion did not finish. Repeat it.";
    }
    if (is_text(start)) return identify_text(start);
    std::string bytes;
    for (const char c : start.substr(0, magic.size())) bytes += format(" {:02x}", static_cast<unsigned char>(c));
    return format("is not a GGUF file: it starts with the bytes{}, not with '{}'.", bytes, magic);
}

std::string explain_version(uint32_t version) {
    if (version == 0) return "is damaged: its GGUF version is 0. Download it again.";
    if (version % 0x10000 == 0) {
        return format(
            "is a big-endian GGUF file (version {}), made for another kind of processor. Use a little-endian one.",
            __builtin_bswap32(version));
    }
    const bool old = version < oldest_version;
    return format("has GGUF version {}, which is too {}: Tenon reads versions {} and {}. {}", version,
                  old ? "old" : "new", oldest_version, newest_version, old ? reconvert : "Update Tenon.");
}

std::string explain_tensor_type(std::string_view tensor, uint32_t id) {
    if (const char* name = retired_type_name(id)) {
        return format(
            "stores tensor {} as {} (type {}), which has been retired. Use the model in another type, such as q4_0.",
            Quoted{tensor}, name, id);
    }
    return format(
        "stores tensor {} as type {}, which this release does not have. It may be from a newer ggml or a fork of it; "
        "use the model in another type.",
        Quoted{tensor}, id);
}

std::string describe(Quoted quoted) {
    constexpr size_t longest = 100;
    std::string result = "'";
    for (const char c : quoted.text.substr(0, longest)) {
        result += is_control(c) ? format("\\x{:02x}", static_cast<int>(c)) : std::string(1, c);
    }
    return result + (quoted.text.size() > longest ? "...'" : "'");
}

}  // namespace tenon::gguf
