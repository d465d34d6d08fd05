#include "types/search/codebook_index.h"

#include <algorithm>
#include <cmath>

namespace tenon {

CodebookIndex::CodebookIndex(const int8_t* entries, int size, int width)
    : width_(width), entries_(entries, entries + size * width), levels_(entries_) {
    std::sort(levels_.begin(), levels_.end());
    levels_.erase(std::unique(levels_.begin(), levels_.end()), levels_.end());
    list_neighbours(size);
}

void CodebookIndex::list_neighbours(int size) {
    size_t cells = 1;
    for (int i = 0; i < width_; ++i, cells *= levels_.size()) places_[i] = static_cast<float>(cells);
    neighbours_.reserve(cells * widest);

    // A distance is an integer under 2^14 and shares a word with the entry's index, so no two keys are equal and the
    // lists do not depend on how the library sorts.
    std::vector<uint32_t> keys(size);
    for (size_t cell = 0; cell < cells; ++cell) {
        float centre[8];
        size_t rest = cell;
        for (int i = 0; i < width_; ++i, rest /= levels_.size()) centre[i] = levels_[rest % levels_.size()];
        for (int index = 0; index < size; ++index) {
            Lanes distance;
            for (int i = 0; i < width_; i += Lanes::count) {
                const Lanes miss = Lanes::load(centre + i) - Lanes::load(entry(index) + i);
                distance += miss * miss;
            }
            keys[index] = static_cast<uint32_t>(sum(distance)) << 16 | index;
        }
        std::nth_element(keys.begin(), keys.begin() + widest, keys.end());
        std::sort(keys.begin(), keys.begin() + widest);
        for (int i = 0; i < widest; ++i) neighbours_.push_back(static_cast<uint16_t>(keys[i]));
    }
}

template <int Vectors>
CodebookIndex::Match CodebookIndex::nearest_of_width(const float* point, const float* weights, int breadth) const {
    Lanes x[Vectors];
    Lanes w[Vectors];
    Lanes cell;
#pragma GCC unroll 2
    for (int v = 0; v < Vectors; ++v) {
        x[v] = Lanes::load(point + v * Lanes::count);
        w[v] = Lanes::load(weights + v * Lanes::count);
        const Lanes place = Lanes::load(places_ + v * Lanes::count);
        for (size_t k = 1; k < levels_.size(); ++k)
            cell += select(x[v] + x[v] > levels_[k - 1] + levels_[k], place, 0.0F);
    }
    const uint16_t* listed = &neighbours_[static_cast<int>(sum(cell)) * widest];
    const auto squares = [&](int index) {
        const float* candidate = entries_.data() + index * Vectors * Lanes::count;
        const Lanes miss = x[0] - Lanes::load(candidate);
        if constexpr (Vectors == 1) return w[0] * miss * miss;
        const Lanes second = x[Vectors - 1] - Lanes::load(candidate + Lanes::count);
        return w[0] * miss * miss + w[Vectors - 1] * second * second;
    };

    Lanes least = INFINITY;
    Lanes::Mask found_at = {};
    for (int i = 0; i < breadth; i += Lanes::count) {
        const Lanes distances =
            sums(squares(listed[i]), squares(listed[i + 1]), squares(listed[i + 2]), squares(listed[i + 3]));
        found_at = distances < least ? Lanes::Mask{i, i, i, i} : found_at;
        least = min(distances, least);
    }
    // Distances are not negative, so their bits sort as they do. Which lane wins is unpredictable: avoid branches.
    const auto bits = __builtin_bit_cast(Lanes::Mask, least.v);
    int64_t best = INT64_MAX;
#pragma GCC unroll 4
    for (int lane = 0; lane < Lanes::count; ++lane)
        best = std::min(best, int64_t{bits[lane]} << 32 | (found_at[lane] + lane));
    return {listed[best & 0xffff], __builtin_bit_cast(float, static_cast<int32_t>(best >> 32))};
}

CodebookIndex::Match CodebookIndex::nearest(const float* point, const float* weights, int breadth) const {
    return width_ == 4 ? nearest_of_width<1>(point, weights, breadth) : nearest_of_width<2>(point, weights, breadth);
}

}  // namespace tenon
