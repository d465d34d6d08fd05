#include "base/topology.h"

namespace tenon {

std::vector<CoreGroup> core_groups(const cpu_set_t& /*allowed*/) {
    return {};
}

}  // namespace tenon
