#pragma once

#include <string>

namespace tenon::models {

/// What the environment says about the hub, under the names and rules of its Python client.
struct HubEnvironment {
    HubEnvironment();

    std::string converted_folder() const { return assets_folder + "/tenon/converted"; }
    std::string programs_folder() const { return assets_folder + "/tenon/programs"; }

    std::string endpoint;  ///< without a final slash
    std::string cache_folder;
    std::string assets_folder;
    bool offline;
    bool uses_links;
    bool shows_progress;
    double metadata_timeout;  ///< seconds without an answer
    double download_timeout;  ///< seconds without a byte
    std::string ca_file, ca_folder;
    std::string http_proxy;  ///< set only where libcurl would not find it itself
};

struct Credential {
    std::string token;   ///< empty if there is none
    std::string source;  ///< the variable or the file, for messages
    bool refused = false;
};

Credential find_credential();

}  // namespace tenon::models
