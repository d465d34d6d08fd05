#include "device/device.h"
#include "ir/ops.h"

namespace tenon::device {

bool Device::repays_copying(const ir::Operation& operation, const ir::Layout& output) const {
    constexpr int64_t least_batch = 32;
    // An integrated GPU has no more bandwidth than the CPU, a network far less, and a look-up reads little of its
    // table.
    if (kind() != DeviceKind::gpu || is_remote() || operation.is<ir::GetRows>()) return false;
    return (operation.is<ir::MulMatId>() ? output.shape[2] : output.rows()) >= least_batch;
}

}  // namespace tenon::device
