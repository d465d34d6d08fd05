#pragma once

#include <dlfcn.h>

namespace tenon {

/// Returns false, with `function` null, if the library lacks it.
template <class Function>
bool find_symbol(void* library, const char* name, Function& function) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    return function != nullptr;
}

}  // namespace tenon
