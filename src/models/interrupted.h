#pragma once

#include "base/error.h"

namespace tenon::models {

/// Thrown by long work when the caller's callback has asked it to stop.
class Interrupted : public Error {
public:
    Interrupted();
};

}  // namespace tenon::models
