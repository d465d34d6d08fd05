#pragma once

#include <string>

namespace tenon::cli {

/// One build on conda-forge.
struct Package {
    const char* name;
    const char* version;
    const char* build;
};

/// The prefix in Tenon's cache that has the package, which is installed first if need be. It appears whole or not at
/// all.
std::string installed_prefix(const Package& package);

}  // namespace tenon::cli
