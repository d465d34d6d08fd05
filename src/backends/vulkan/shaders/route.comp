// A workgroup for each expert fills its row of `lists`: a count, then the numbers of the ids that choose it. Their
// order may vary, but no result depends on it. Unused slots go with expert 0, and have the top bit of their number set.
#version 460
#define WORKGROUP 128
#include "common.glsl"

ARGUMENTS {
    Tensor ids, lists;
};

shared uint count;

void main() {
    const uint expert = workgroup_index();
    if (expert >= workgroups) return;
    const uint64_t list = row_address(lists, uvec3(expert, 0, 0));
    if (THREAD == 0) count = 0;
    barrier();
    for (uint i = THREAD; i < count_of(ids.shape); i += WORKGROUP) {
        uint chosen;
        bool unused;
        if (read_expert(address_of(ids, place_of(i, ids.shape)), workgroups, chosen, unused) && chosen == expert) {
            Word(list + 4 * (1 + atomicAdd(count, 1))).value = i | uint(unused) << 31;
        }
    }
    barrier();
    if (THREAD == 0) Word(list).value = count;
}
