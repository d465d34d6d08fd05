#pragma once

#include <array>
#include <string_view>

// The back ends that a program may bring in libraries of their own, and where `tenon exec` has found them.
namespace tenon::releases {

struct PluginKind {
    /// As in libggml-NAME.so.
    std::string_view name;
    /// As in ggml_backend_PREFIX_reg.
    std::string_view prefix;
    /// Whether Tenon's library takes its place when a program links with it, so that the program starts even where the
    /// plug-in cannot be loaded. The library then opens the plug-in itself.
    bool is_stood_in_for = false;
};

/// In the order in which ggml lists them.
inline constexpr PluginKind plugin_kinds[] = {
    {"cuda", "cuda", true}, {"hip", "cuda", true},  {"musa", "cuda", true},   {"metal", "metal"},
    {"sycl", "sycl"},       {"vulkan", "vk", true}, {"webgpu", "webgpu"},     {"zdnn", "zdnn"},
    {"virtgpu", "virtgpu"}, {"opencl", "opencl"},   {"zendnn", "zendnn"},     {"cann", "cann"},
    {"blas", "blas", true}, {"rpc", "rpc"},         {"openvino", "openvino"}, {"et", "et"},
};

/// Null for any other library. A wheel's copy has a hash after the name.
constexpr const PluginKind* plugin_kind_of(std::string_view path) {
    constexpr std::string_view stem = "libggml-";
    std::string_view name = path.substr(path.rfind('/') + 1);
    if (!name.starts_with(stem)) return nullptr;
    name.remove_prefix(stem.size());
    name = name.substr(0, name.find_first_of(".-"));
    for (const PluginKind& kind : plugin_kinds) {
        if (kind.name == name) return &kind;
    }
    return nullptr;
}

/// Paths end in a zero, and are empty where there is none.
struct Installation {
    using Path = std::array<char, 1024>;

    /// That of the program's libggml-base.
    Path folder;
    /// The plug-ins that the program or its libggml is linked with.
    std::array<Path, 8> linked;
};

/// The library's exported Installation.
inline constexpr char installation_symbol[] = "tenon_installation";

}  // namespace tenon::releases
