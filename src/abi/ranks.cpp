// What tenon.h tells of a job's ranks.

#include "abi/boundary.h"
#include "abi/handles.h"
#include "tenon.h"

using namespace tenon;

bool tenon_rank_get_traffic(ggml_backend_dev_t device, tenon_rank_traffic* traffic) {
    return abi::guard_reporting(false, [&] {
        const device::Remote* const rank = abi::deref(device, "the device").device->remote();
        if (rank == nullptr) return false;
        const device::RankTraffic sent = rank->traffic();
        abi::deref(traffic, "the result") = {sent.messages, sent.bytes, sent.handovers, sent.collectives};
        return true;
    });
}

bool tenon_rank_measure_link(ggml_backend_dev_t device, tenon_link* link) {
    return abi::guard_reporting(false, [&] {
        const device::Remote* const rank = abi::deref(device, "the device").device->remote();
        const std::optional<device::LinkSpeed> speed = rank != nullptr ? rank->measure_link() : std::nullopt;
        if (speed) abi::deref(link, "the result") = {speed->latency, speed->bytes_per_second};
        return speed.has_value();
    });
}
