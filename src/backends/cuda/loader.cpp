#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>

#include "backends/cuda/module.h"
#include "base/beside_library.h"
#include "base/log.h"

namespace tenon::cuda {
namespace {

/// Empty if there is nothing to open.
std::string module_path() {
    if (const char* const chosen = std::getenv("TENON_CUDA_MODULE")) return chosen;
    if (dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) return {};
    std::string path = beside_library("libtenon-cuda.so");
    if (access(path.c_str(), F_OK) == 0) return path;
    log(LogLevel::warning,
        "CUDA is not used: there is an NVIDIA driver, but no {}. Install nvcc and cuBLAS, and run make.", path);
    return {};
}

const Module* open_module() {
    const std::string path = module_path();
    if (path.empty()) return nullptr;
    void* const library = dlopen(path.c_str(), RTLD_NOW);
    void* const entry = library != nullptr ? dlsym(library, "tenon_cuda_module") : nullptr;
    if (entry == nullptr) {
        log(LogLevel::warning, "CUDA is not used: {}", dlerror());
        return nullptr;
    }
    const Module* const module = reinterpret_cast<decltype(&tenon_cuda_module)>(entry)();
    for (const std::string& problem : module->problems) log(LogLevel::warning, "CUDA: {}", problem);
    return module->devices.empty() ? nullptr : module;
}

}  // namespace

const Module* find_module() {
    static const Module* const module = open_module();
    return module;
}

}  // namespace tenon::cuda
