#include "gguf/diagnosis.h"

#include "base/format.h"
#include "gguf/header.h"

namespace tenon::gguf {

std::string identify(std::string_view start) {
    if (const std::optional<FileKind> kind = recognise(start)) {
        return format("is {}, not a GGUF file. {}", kind->what, kind->advice);
    }
    std::string bytes;
    for (const char c : start.substr(0, magic.size())) bytes += format(" {:02x}", static_cast<unsigned char>(c));
    return format(
        "is not a GGUF file: it starts with the bytes{}, not with '{}'. Check the name, or download it again.", bytes,
        magic);
}

std::string explain_version(uint32_t version) {
    if (version == 0) return "is damaged: its GGUF version is 0. Download it again.";
    if (version % 0x10000 == 0) {
        return format(
            "is a big-endian GGUF file (version {}), made for another kind of processor. Use a little-endian one.",
            __builtin_bswap32(version));
    }
    const bool old = version < oldest_version;
    return format(
        "has GGUF version {}, which is too {}: Tenon reads versions {} and {}. {}", version, old ? "old" : "new",
        oldest_version, newest_version,
        old ? "Download a newer file, or convert the original weights with `tenon convert`." : "Update Tenon.");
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

}  // namespace tenon::gguf
