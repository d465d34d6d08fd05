#pragma once

#include "models/model.h"

namespace tenon::models {

/// The least that a computation must read from memory and multiply.
struct Workload {
    double bytes = 0;
    double int8_multiply_adds = 0;
    double f32_multiply_adds = 0;

    Workload& operator+=(const Workload& more) {
        bytes += more.bytes;
        int8_multiply_adds += more.int8_multiply_adds;
        f32_multiply_adds += more.f32_multiply_adds;
        return *this;
    }
};

/// Of one Session::evaluate of `tokens` tokens, `batch` at a time, when the session holds `position` already.
/// It counts the weights, the KV cache and the recurrent state.
Workload workload(const Model& model, int64_t position, int64_t tokens, int64_t batch);

}  // namespace tenon::models
