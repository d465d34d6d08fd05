#pragma once

#include "types/search/codebook_index.h"
#include "types/search/scale_fit.h"

// Approximates a block of 256 as scale * an odd multiple for each group * entries of a codebook.
namespace tenon {

/// What a format can do to its entries.
enum class Freedom {
    /// Give each element a sign.
    signs,
    /// The same, with an even number of negatives in each 8.
    even_signs,
    /// Add 1 or -1 to all the elements of a group.
    group_shift,
    /// Add 1 or -1 to all the elements of an entry.
    entry_shift,
};

struct CodebookFormat {
    const CodebookIndex& index;
    Freedom freedom;
    int group_size;
    /// How many odd multiples there are.
    int group_scales;
};

struct CodebookCodes {
    /// The multiple is 2 * this + 1.
    int8_t groups[max_groups];
    uint16_t entries[max_block / 4];
    /// For each 8 elements: their sign bits, or 1 if their shift is negative.
    uint8_t negative[max_block / 8];
};

/// Returns the scale to store, which is `unit` times the one that multiplies the codebook's integers.
F16Bits quantize_with_codebook(Samples samples, const CodebookFormat& format, float unit, CodebookCodes& codes);

}  // namespace tenon
