#pragma once

#include <string>
#include <string_view>

#include "base/folders.h"
#include "models/hub/locate.h"

// A conversion is cached as NAME-SOURCE-TYPE-STATE.EXTENSION. SOURCE is a hash of where the model came from, and STATE
// of what was there and which release converted it. A new state replaces the files that differ only in STATE.
namespace tenon::models {

/// "NAME-SOURCE-", for owner/name or the canonical path of a folder.
std::string conversion_prefix(const fs::path& source);

class CachedConversion {
public:
    /// `model` is a folder.
    CachedConversion(const LocatedModel& model, std::string_view type, std::string_view extension);

    const fs::path& path() const { return path_; }
    void remove_older_states() const;

private:
    std::string stem_;
    fs::path path_;
};

}  // namespace tenon::models
