// A row of activations in F16, as narrow.comp writes it for product_matrices.comp.
//
// It is scaled by a power of two, so that its largest element is near the top of F16's range. The first float of a
// header undoes that, but for NARROW_PEAK. The octets follow, up to a multiple of 32 elements. With two parts, each is
// followed by one with what rounding took from it.

const uint NARROW_HEADER = 16;
const float NARROW_PEAK = 8192;

uint64_t narrow_octet(uint64_t row, uint first, uint parts, uint part) {
    return row + (NARROW_HEADER + (first / 8 * parts + part) * 16);
}
