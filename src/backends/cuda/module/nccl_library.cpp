#include "backends/cuda/module/nccl_library.h"

#include <dlfcn.h>

#include <optional>

#include "base/find_symbol.h"

namespace tenon::cuda {
namespace {

std::optional<NcclLibrary> open_library() {
    void* const library = dlopen("libnccl.so.2", RTLD_NOW);
    NcclLibrary found{};
    const bool is_whole = library != nullptr && find_symbol(library, "ncclGetErrorString", found.describe) &&
                          find_symbol(library, "ncclCommInitAll", found.connect) &&
                          find_symbol(library, "ncclGroupStart", found.begin_group) &&
                          find_symbol(library, "ncclGroupEnd", found.end_group) &&
                          find_symbol(library, "ncclAllReduce", found.all_reduce) &&
                          find_symbol(library, "ncclBroadcast", found.broadcast);
    return is_whole ? std::optional(found) : std::nullopt;
}

}  // namespace

const NcclLibrary* nccl_library() {
    static const std::optional<NcclLibrary> library = open_library();
    return library ? &*library : nullptr;
}

}  // namespace tenon::cuda
