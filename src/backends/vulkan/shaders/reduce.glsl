// Reductions over a workgroup, which all its threads must call. Nothing is assumed about the size of subgroups, or
// about which threads share one.

shared vec4 subgroup_results[WORKGROUP];

void share_subgroup_result(vec4 result) {
    barrier();
    if (subgroupElect()) subgroup_results[gl_SubgroupID] = result;
    barrier();
}

vec4 workgroup_sum(vec4 value) {
    vec4 total = subgroupAdd(value);
    if (gl_NumSubgroups > 1) {
        share_subgroup_result(total);
        total = vec4(0);
        [[dont_unroll]] for (uint i = 0; i < gl_NumSubgroups; ++i) total += subgroup_results[i];
    }
    return total;
}

vec4 workgroup_max(vec4 value) {
    vec4 largest = subgroupMax(value);
    if (gl_NumSubgroups > 1) {
        share_subgroup_result(largest);
        [[dont_unroll]] for (uint i = 0; i < gl_NumSubgroups; ++i) largest = max(largest, subgroup_results[i]);
    }
    return largest;
}

float workgroup_sum(float value) {
    return workgroup_sum(vec4(value)).x;
}

float workgroup_max(float value) {
    return workgroup_max(vec4(value)).x;
}
