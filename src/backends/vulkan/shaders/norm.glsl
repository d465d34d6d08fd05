// For rows that cannot be measured plainly in single precision.

// As ir::is_well_conditioned. A compiler may assume that comparisons meet no NaN.
bool is_well_conditioned(float mean, float spread) {
    return !isnan(spread) && spread >= exp2(-50.0) && spread <= exp2(64.0) && abs(mean) <= 4 * spread;
}

// A power of two that brings this magnitude near 1.
float prescale_for(float size) {
    return uintBitsToFloat((254u - clamp(floatBitsToUint(size) >> 23 & 255u, 7u, 247u)) << 23);
}
