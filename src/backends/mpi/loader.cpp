#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>

#include "backends/mpi/module.h"
#include "base/beside_library.h"

namespace tenon::mpi {

bool is_asked_to_join() {
    static const bool is_asked = [] {
        const char* const value = std::getenv("TENON_MPI");
        return value != nullptr && std::string_view(value) == "1";
    }();
    return is_asked;
}

const Job& join(const Devices& own) {
    const char* const chosen = std::getenv("TENON_MPI_MODULE");
    const std::string path = chosen != nullptr ? chosen : beside_library("libtenon-mpi.so");
    require(access(path.c_str(), F_OK) == 0, "there is no {}. Install Open MPI's headers, and run make.", path);
    // The library must be the launcher's own, so the module does not bring one. Its plug-ins need its symbols.
    const char* const folder = std::getenv("OMPI_LIBDIR_LOC");
    const std::string launchers = format("{}/libmpi.so.40", folder != nullptr ? folder : "");
    if (dlopen(access(launchers.c_str(), F_OK) == 0 ? launchers.c_str() : "libmpi.so.40", RTLD_NOW | RTLD_GLOBAL) ==
        nullptr)
        fail("Open MPI cannot be loaded: {}. Install it, or put its folder in LD_LIBRARY_PATH.", dlerror());
    void* const module = dlopen(path.c_str(), RTLD_NOW);
    void* const entry = module != nullptr ? dlsym(module, "tenon_mpi_join") : nullptr;
    if (entry == nullptr) fail("{}", dlerror());
    // A process that the program starts is no rank.
    setenv("TENON_MPI", "0", 1);
    return *reinterpret_cast<decltype(&tenon_mpi_join)>(entry)(&own);
}

}  // namespace tenon::mpi
