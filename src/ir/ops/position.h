#pragma once

#include <span>

#include "ir/ops/input.h"

// Ops that encode positions.
namespace tenon::ir {

enum class RopeMode : int32_t {
    /// Pairs are neighbours.
    adjacent,
    /// A pair has an element in each half of the rotated part, as in GPT-NeoX. So do the modes below, in which a
    /// token has four coordinates and `sections` says how many pairs follow each.
    halves,
    /// Runs of pairs follow one coordinate (M-RoPE).
    sections,
    /// Pairs take the first three coordinates in turn.
    interleaved_sections,
    /// As `sections`, but each run starts again from the highest frequency, and `dims` counts pairs.
    vision,
};

/// Rotary position embedding: turns pairs of elements in each row of `x` [d, head, token, batch] by angles that grow
/// with the token's position. `positions` is [token, coordinate], flattened. `factors` divides each pair's frequency.
struct Rope {
    static constexpr std::string_view name = "rope";
    static constexpr bool may_overwrite_input = true;

    RopeMode mode;
    /// How many elements of a row are turned. The rest are copied.
    int32_t dims;
    float base = 10000;
    float frequency_scale = 1;
    float magnitude = 1;
    /// YaRN. Unless `extrapolation` is 0, pairs that turn more than `beta_fast` times within `original_context`
    /// escape `frequency_scale`, those that turn fewer than `beta_slow` times do not, and those between are blended.
    float extrapolation = 0;
    float beta_fast = 0;
    float beta_slow = 0;
    int32_t original_context = 0;
    std::array<int32_t, 4> sections{};
    /// Turns the other way.
    bool inverse = false;
    /// Whether YaRN's blend starts and ends at whole pairs.
    bool rounds_blend = true;
    /// How many elements of a row come before those that are turned. They are copied too.
    int32_t offset = 0;

    TensorType result(const Input& x, const Input& positions, const OptionalInput& factors) const;
    bool operator==(const Rope&) const = default;

    int coordinates() const { return mode == RopeMode::adjacent || mode == RopeMode::halves ? 1 : 4; }

    /// Counting from `offset`, pair p is the elements a = x[p * pair_step()] and
    /// b = x[p * pair_step() + partner_offset()], which become a * cosine - b * sine and a * sine + b * cosine.
    int64_t pairs() const { return mode == RopeMode::vision ? dims : dims / 2; }
    int64_t pair_step() const { return mode == RopeMode::adjacent ? 2 : 1; }
    int64_t partner_offset() const { return mode == RopeMode::adjacent ? 1 : pairs(); }

    /// Fills in the pairs() cosines and sines, magnitude included, for a token with these coordinates().
    /// `factors` is null or has pairs() elements.
    void rotations(const std::array<int32_t, 4>& position, const float* factors, std::span<float> cosines,
                   std::span<float> sines) const;

    /// The first and last pair of YaRN's blend.
    std::array<float, 2> blended_pairs() const;
};

/// For each timestep t, `dims / 2` cosines and then as many sines of t / max_period^(i / (dims / 2)).
struct TimestepEmbedding {
    static constexpr std::string_view name = "timestep_embedding";

    int32_t dims;
    int32_t max_period;

    TensorType result(const Input& timesteps) const;
};

/// start, start + step, and so on, stopping short of `stop`.
struct Arange {
    static constexpr std::string_view name = "arange";

    float start;
    float stop;
    float step;

    TensorType result() const;
};

/// From a table [d, 2n - 1] with a row for each distance, gives [d, key, query] for n keys and n queries.
struct GetRelativePositions {
    static constexpr std::string_view name = "get_rel_pos";

    TensorType result(const Input& table) const;
};

/// Adds to `scores` [n * n keys, query, batch] one bias for the key's column and one for its row.
/// Each kind of bias is [n, query column, query row, batch].
struct AddRelativePositions {
    static constexpr std::string_view name = "add_rel_pos";
    static constexpr bool may_overwrite_input = true;

    TensorType result(const Input& scores, const Input& column_bias, const Input& row_bias) const;
};

}  // namespace tenon::ir
