#include "abi/boundary.h"
#include "abi/handles.h"
#include "abi/tensor.h"
#include "tenon.h"

using namespace tenon;

bool tenon_device_measure(ggml_backend_dev_t device, int n_threads, tenon_device_limits* limits) {
    return abi::guard_reporting(false, [&] {
        const device::Limits measured =
            abi::deref(device, "the device")
                .device->measure(n_threads > 0 ? std::min(n_threads, GGML_MAX_N_THREADS) : default_threads());
        abi::deref(limits, "the result") = {measured.read_bytes, measured.int8_multiply_adds,
                                            measured.f32_multiply_adds};
        return true;
    });
}
