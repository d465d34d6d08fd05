#pragma once

#include <string>

#include "base/descriptor.h"
#include "base/folders.h"
#include "models/hub/http.h"
#include "models/hub/listing.h"
#include "models/hub/locate.h"

namespace tenon::models {

struct Download {
    std::string url;
    std::string repository;
    std::string name;  ///< the path in the repository
    RemoteFile file;
    std::string destination;
    double timeout;
};

/// Fetches a file, resuming an earlier attempt. It takes its name only once its size and hash are right.
void download(const Download& job, HttpClient& http, const LocateOptions& options);

/// Waits for a lock that other processes respect, and holds it while the result lives. A process that dies lets go.
Descriptor lock_file(const std::string& path, const std::string& purpose, const std::function<bool()>& cancelled);

}  // namespace tenon::models
