#include "base/file_kind.h"

#include <algorithm>

#include "base/format.h"
#include "base/quoted.h"

namespace tenon {
namespace {

using namespace std::string_view_literals;

constexpr const char* reconvert =
    "Download a GGUF file of the model, or convert its original weights with `tenon convert`.";
constexpr const char* convert_safetensors =
    "Download a GGUF file of the model, or convert its safetensors with `tenon convert`.";
constexpr const char* unpack = "Unpack it first.";
constexpr const char* follow = "Use the file that it leads to.";
constexpr const char* download_target = "Download the file that it leads to.";
constexpr const char* check_name = "Check the name, and the order of the arguments.";
constexpr const char* for_whisper = "It is for whisper.cpp: give it to `tenon transcribe` with -m.";
constexpr const char* fetch_annexed = "Run `git annex get` on it.";

struct Signature {
    std::string_view bytes;
    const char* what;
    const char* advice;
    size_t offset = 0;
};

// The first that matches counts.
constexpr Signature binary_signatures[] = {
    // The length of its JSON header comes first, and could spell any of the short signatures below.
    {"\0\0\0\0{"sv, "a safetensors file",
     "Use the folder that holds it and its config.json, or convert that with `tenon convert`.", 4},
    {"GGUF", "a GGUF file", "Give its own name, and not its folder's."},
    {"\xff\xfeG\0G\0U\0F\0"sv, "a GGUF file ruined by being saved as UTF-16 text, as PowerShell's > does",
     "Download it again with `curl -L -o`."},
    // The size of the vocabulary follows the magic number.
    {"lmgg\x98\xca\0\0"sv, "a Whisper speech model", for_whisper},
    {"lmgg\x99\xca\0\0"sv, "a Whisper speech model", for_whisper},
    {"lmgg\x9a\xca\0\0"sv, "a Whisper speech model", for_whisper},
    {"lmgg", "a model in the old GGML format", reconvert},
    {"fmgg", "a model in the old GGMF format", reconvert},
    {"tjgg", "a model in the old GGJT format", reconvert},
    {"algg", "an adapter in the old GGLA format", "Convert the original adapter again."},
    {"\0\0\0blk."sv, "an importance matrix", "It guides llama-quantize; use the model that it was made from.", 5},
    {"\x0a\x05<unk>", "a SentencePiece tokenizer", "Use the folder that holds it.", 2},
    {"TFL3", "a TensorFlow Lite model", convert_safetensors, 4},
    {"\x89HDF\r\n", "an HDF5 file, such as a Keras model", convert_safetensors},
    {"\x93NUMPY", "a NumPy array", convert_safetensors},
    {"MZqFpD", "a llamafile, which is a program with a model inside", "Take the GGUF file out with `unzip`."},
    {"ustar", "a tar archive", unpack, 257},
    {"\x1f\x8b", "compressed with gzip", unpack},
    {"\x28\xb5\x2f\xfd", "compressed with zstd", unpack},
    {"\xfd\x37zXZ", "compressed with xz", unpack},
    {"1AY&SY", "compressed with bzip2", unpack, 4},
    {"\x04\x22\x4d\x18", "compressed with lz4", unpack},
    {"7z\xbc\xaf\x27\x1c", "a 7-Zip archive", unpack},
    {"Rar!\x1a\x07", "a RAR archive", unpack},
    {"\0\x05\x16\x07"sv, "the attributes that macOS keeps beside a file",
     "Use the file of the same name without the leading ._"},
    {"book\0\0\0\0mark"sv, "a macOS alias", follow},
    {"L\0\0\0\x01\x14\x02\0"sv, "a Windows shortcut", follow},
    {"d8:announce", "a torrent", "Download the model with a BitTorrent client."},
    {"\177ELF", "a program or library", check_name},
    {"MZ\x90\0"sv, "a Windows program", check_name},
    {"%PDF-", "a PDF document", check_name},
    {"\xd0\xcf\x11\xe0", "an Office document", check_name},
    {"\x89PNG\r\n", "a PNG image", check_name},
    {"\xff\xd8\xff", "a JPEG image", check_name},
    {"WAVEfmt ", "a WAV recording", check_name, 8},
};

constexpr Signature stand_ins[] = {
    {"version https://git-lfs", "a Git LFS pointer",
     "Run `git lfs pull` in its repository, or download the file itself."},
    {"# xet version", "a Xet pointer", "Download the file itself, as with `hf download`."},
    {"/annex/objects/", "a git-annex pointer", fetch_annexed},
    {".git/annex/objects/", "a git-annex pointer", fetch_annexed},
    {"outs:", "a DVC pointer", "Run `dvc pull` in its repository."},
    {"blobs/", "a link of the hub's cache that was copied as text", "Copy the snapshot again with `cp -rL`."},
    {"[InternetShortcut]", "a shortcut to a web address", download_target},
    {"[Desktop Entry]", "a desktop shortcut", download_target},
    {"HTTP/", "a server's answer with its headers", "Download it again, without curl's -i or -I."},
    {"Found. Redirecting to", "a server's redirection", "Download it again, with `curl -L`."},
    {"Temporary Redirect. Redirecting to", "a server's redirection", "Download it again, with `curl -L`."},
};

template <size_t count>
std::optional<FileKind> match(const Signature (&signatures)[count], std::string_view start) {
    for (const Signature& signature : signatures) {
        if (start.substr(std::min(signature.offset, start.size())).starts_with(signature.bytes)) {
            return FileKind{signature.what, signature.advice};
        }
    }
    return std::nullopt;
}

bool has(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

bool is_text(std::string_view bytes) {
    return std::ranges::none_of(bytes, [](unsigned char c) {
        return (c < 0x20 || c == 0x7f || c > 0xfc) && c != '\n' && c != '\r' && c != '\t';
    });
}

std::string_view without_leading_blanks(std::string_view text) {
    if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
    return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
}

/// The name of the first member is near the start.
FileKind recognise_zip(std::string_view start) {
    if (has(start, ".pkl")) return {"a PyTorch checkpoint", convert_safetensors};
    for (const char* member : {"[Content_Types].xml", "_rels/", "docProps/", "xl/", "opendocument"}) {
        if (has(start, member)) return {"an Office document", check_name};
    }
    return {"a zip archive", unpack};
}

/// Protocol Buffers: field 1 is a small version number, and then comes the producer, the graph or an operator set.
bool is_onnx(std::string_view start) {
    return start.size() > 3 && start[0] == 8 && start[1] >= 3 && start[1] <= 20 &&
           has("\x12\x3a\x42", start.substr(2, 1));
}

bool is_pickle(std::string_view start) {
    return start.size() > 2 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
}

FileKind recognise_markup(std::string_view text) {
    if (has(text, "<plist")) return {"a macOS shortcut or property list", download_target};
    constexpr std::string_view error = "<Error><Code>";
    if (const size_t at = text.find(error); at != std::string_view::npos) {
        const std::string_view code = text.substr(at + error.size());
        return {format("a server's error message, {}", Quoted{code.substr(0, code.find('<'))}),
                "Download it again from a new link: signed ones expire."};
    }
    return {"a web page", "Download it from a direct link: on Hugging Face, one with /resolve/ in place of /blob/."};
}

FileKind recognise_other_text(std::string_view text) {
    if (text.starts_with('{')) {
        if (has(text, "\"schemaVersion\""))
            return {"an Ollama manifest", "Use the largest of the blobs that it lists."};
        for (const char* key : {"\"architectures\"", "\"model_type\"", "\"weight_map\"", "\"added_tokens\""}) {
            if (has(text, key))
                return {"one of the JSON files of a Hugging Face model", "Use the folder that holds it."};
        }
    }
    return {format("text that starts with {}", Quoted{text}),
            "If that is a server's error message, deal with it and download the file again."};
}

}  // namespace

std::optional<FileKind> recognise_binary(std::string_view start) {
    start = start.substr(0, identifying_bytes);
    // Prose may begin with "GGUF".
    if (is_text(start) && !start.starts_with("%PDF-1.") && !start.starts_with("d8:announce") &&
        !start.starts_with("MZqFpD")) {
        return std::nullopt;
    }
    if (auto kind = match(binary_signatures, start)) return kind;
    if (start.starts_with("PK\x03\x04")) return recognise_zip(start);
    if (is_pickle(start)) return FileKind{"a Python pickle, such as a PyTorch checkpoint", convert_safetensors};
    if (is_onnx(start)) return FileKind{"an ONNX model", convert_safetensors};
    return std::nullopt;
}

std::optional<FileKind> recognise_stand_in(std::string_view start) {
    std::string_view text = without_leading_blanks(start.substr(0, identifying_bytes));
    while (text.starts_with("../")) text.remove_prefix(3);
    if (auto kind = match(stand_ins, text)) return kind;
    if (text.starts_with('<') && is_text(text)) return recognise_markup(text);
    return std::nullopt;
}

std::optional<FileKind> recognise(std::string_view start) {
    start = start.substr(0, identifying_bytes);
    if (start.empty()) return FileKind{"empty", "Download it again."};
    if (start.find_first_not_of('\0') == std::string_view::npos) {
        return FileKind{"a file that starts with zeros", "Its download or conversion did not finish: repeat it."};
    }
    if (auto kind = recognise_binary(start)) return kind;
    if (auto kind = recognise_stand_in(start)) return kind;
    if (is_text(start)) return recognise_other_text(without_leading_blanks(start));
    return std::nullopt;
}

}  // namespace tenon
