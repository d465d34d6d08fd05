#include "abi/plugins/loader.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <mutex>

#include "abi/handles.h"
#include "abi/plugins/interface.h"
#include "abi/release.h"
#include "base/log.h"
#include "releases/plugins.h"

/// `tenon exec` writes it, before any code runs or when the program opens a further library.
extern "C" {
__attribute__((visibility("default"))) constinit tenon::releases::Installation tenon_installation{};
}

namespace tenon::abi::plugins {
namespace {

using releases::PluginKind;

/// The open libraries, by the prefix of their functions.
class OpenLibraries {
public:
    void* find(std::string_view prefix) {
        const std::lock_guard lock(mutex_);
        const auto found = libraries_.find(prefix);
        return found != libraries_.end() ? found->second : nullptr;
    }

    void set(std::string_view prefix, void* library) {
        const std::lock_guard lock(mutex_);
        libraries_[prefix] = library;
    }

private:
    std::mutex mutex_;
    std::map<std::string_view, void*> libraries_;
};

OpenLibraries& open_libraries() {
    static auto* const all = new OpenLibraries;
    return *all;
}

ggml_backend_reg_t start(void* library, const std::string& path, const PluginKind* kind) {
    if (const auto score = reinterpret_cast<int (*)()>(dlsym(library, "ggml_backend_score")); score && score() == 0)
        return nullptr;
    void* entry = dlsym(library, "ggml_backend_init");
    if (entry == nullptr && kind != nullptr)
        entry = dlsym(library, format("ggml_backend_{}_reg", kind->prefix).c_str());
    require(entry != nullptr, "{} is no back-end plug-in", path);
    ggml_backend_reg_t reg = reinterpret_cast<ggml_backend_reg_t (*)()>(entry)();
    if (reg == nullptr) return nullptr;
    require_api_version(reg);
    // RPC gets its devices when the program names its servers.
    const bool is_of_use = ggml_backend_reg_dev_count(reg) > 0 || kind == nullptr || kind->name == "rpc";
    return is_of_use ? reg : nullptr;
}

}  // namespace

std::vector<std::string> linked_libraries() {
    std::vector<std::string> paths;
    for (const auto& path : tenon_installation.linked) {
        if (path[0] != '\0') paths.emplace_back(path.data());
    }
    std::ranges::stable_sort(paths, {}, [](const std::string& path) { return releases::plugin_kind_of(path); });
    return paths;
}

std::vector<std::string> loadable_libraries(const char* folder) {
    namespace fs = std::filesystem;
    std::error_code ignored;
    std::vector<fs::path> folders;
    if (folder != nullptr) {
        folders = {folder};
    } else if (const fs::path own = tenon_installation.folder.data(); !own.empty()) {
        // ggml also looks in the working folder, where anybody may have left a file.
        folders = {fs::read_symlink("/proc/self/exe", ignored).parent_path(), own, own / "ggml", own / "ggml/backends0",
                   own / "../bin"};
    }
    std::vector<std::string> paths;
    for (const PluginKind& kind : releases::plugin_kinds) {
        const std::string name = format("libggml-{}.so", kind.name);
        const auto has_it = [&](const fs::path& place) { return fs::is_regular_file(place / name, ignored); };
        if (const auto found = std::ranges::find_if(folders, has_it); found != folders.end())
            paths.push_back(fs::absolute(*found / name, ignored));
    }
    if (const char* const named = std::getenv("GGML_BACKEND_PATH"); named != nullptr && *named != '\0')
        paths.emplace_back(named);
    return paths;
}

bool is_wanted(const std::string& path) {
    const PluginKind* const kind = releases::plugin_kind_of(path);
    const std::string_view name = kind != nullptr ? kind->name : "";
    const char* const variable = std::getenv("TENON_GPU");
    const std::string_view choice = variable != nullptr ? variable : "";
    if (name == "rpc") return true;
    if (name == "vulkan" && std::getenv("GGML_DISABLE_VULKAN") != nullptr) return false;
    // These would only take products from the CPU back end, which is faster and keeps their bits.
    return name == "blas" || name == "zendnn" ? choice == "own" : choice != "tenon";
}

ggml_backend_reg_t open_library(const std::string& path) {
    require(releases::knows_plugins_of(tenon_client.version), "cannot load {}: Tenon takes no plug-ins for ggml {}",
            path, ggml_version());
    const PluginKind* const kind = releases::plugin_kind_of(path);
    if (void* const open = kind != nullptr ? open_libraries().find(kind->prefix) : nullptr)
        return start(open, path, kind);
    void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    require(library != nullptr, "cannot load {}: {}", path, library == nullptr ? dlerror() : "");
    if (kind == nullptr) return start(library, path, kind);
    ggml_backend_reg_t reg = nullptr;
    // It calls its own functions as it starts.
    open_libraries().set(kind->prefix, library);
    const auto forget_if_useless = [&](void* /*library*/) {
        if (reg == nullptr) open_libraries().set(kind->prefix, nullptr);
    };
    const std::unique_ptr<void, decltype(forget_if_useless)> at_exit(library, forget_if_useless);
    reg = start(library, path, kind);
    return reg;
}

void require_api_version(ggml_backend_reg_t reg) {
    const int version = *reinterpret_cast<const int*>(reg);
    require(version == api_version(), "this plug-in has version {} of the back-end API, and ggml {} has version {}",
            version, ggml_version(), api_version());
}

void* find_function(std::string_view prefix, const char* name, const void* own) {
    find_devices();
    void* const library = open_libraries().find(prefix);
    void* const found = library != nullptr ? dlsym(library, name) : nullptr;
    // The search goes on through the plug-in's libraries, of which this is one.
    return found != own ? found : nullptr;
}

}  // namespace tenon::abi::plugins
