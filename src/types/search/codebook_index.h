#pragma once

#include <cstdint>
#include <vector>

#include "types/codebooks.h"
#include "types/search/lanes.h"

namespace tenon {

/// Finds a codebook's entry close to a point without looking at them all. Rounding each coordinate to its nearest
/// level gives a cell, and each cell has a list of entries, the closest first.
class CodebookIndex {
public:
    /// The length of those lists.
    static constexpr int widest = 96;

    template <int Size, int Width>
    explicit CodebookIndex(const Codebook<Size, Width>& book)
        : CodebookIndex(reinterpret_cast<const int8_t*>(book.entries), Size, Width) {}

    /// 4 or 8.
    int width() const { return width_; }
    float lowest_level() const { return levels_.front(); }
    float highest_level() const { return levels_.back(); }
    const float* entry(int index) const { return &entries_[index * width_]; }

    struct Match {
        int index;
        float distance;
    };

    /// The best, by weighted squared distance, of the first `breadth` entries listed for the point's cell.
    /// `breadth` is a multiple of 4.
    Match nearest(const float* point, const float* weights, int breadth) const;

private:
    CodebookIndex(const int8_t* entries, int size, int width);
    void list_neighbours(int size);

    template <int Vectors>
    Match nearest_of_width(const float* point, const float* weights, int breadth) const;

    int width_;
    std::vector<float> entries_;
    std::vector<float> levels_;
    /// What a step of one level adds to the cell's number, for each coordinate.
    float places_[8] = {};
    std::vector<uint16_t> neighbours_;
};

}  // namespace tenon
