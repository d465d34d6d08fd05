#include "models/interrupted.h"

namespace tenon::models {

Interrupted::Interrupted() : Error("interrupted") {}

}  // namespace tenon::models
