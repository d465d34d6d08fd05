// A thread for each channel of each token.
#version 460
#define WORKGROUP 128
#include "common.glsl"
#include "types.glsl"

layout(constant_id = 0) const uint X_TYPE = F32;
layout(constant_id = 1) const uint KERNEL_TYPE = F32;

ARGUMENTS {
    Tensor x, kernel, y;
};

void main() {
    if (thread_index() >= count_of(y.shape)) return;
    const uvec4 place = place_of(thread_index(), y.shape);
    const uint64_t window = address_of(x, place.yxzw);
    const uint64_t taps = row_address(kernel, uvec3(place.x, 0, 0));
    float sum = 0;
    for (uint i = 0; i < kernel.shape.x; ++i) {
        sum += load(X_TYPE, window + i * x.strides.x) * load(KERNEL_TYPE, taps + i * kernel.strides.x);
    }
    Float(address_of(y, place)).value = sum;
}
