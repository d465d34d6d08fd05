#pragma once

#include <algorithm>
#include <array>

#include "ggml.h"
#include "releases/client.h"

// How the ggml releases that Tenon serves differ. Each row says what is new since the row before. Functions and types
// that were only added or dropped need no row, since the library has them all. docs/releases.md says how to add one.
namespace tenon::releases {

/// A signature or a meaning that is not what it was.
enum Change : unsigned {
    /// Only nodes with GGML_TENSOR_FLAG_COMPUTE are computed.
    compute_flag = 1U << 0,
    /// ggml_backend_compare_graph_backend takes a list of nodes.
    lists_test_nodes = 1U << 1,
    /// ggml_cplan ends with `use_ref`.
    longer_plan = 1U << 2,
    /// The delta net's state has a row for each snapshot, oldest first. Before, it had any shape.
    state_in_rows = 1U << 3,
    /// ggml_gated_delta_net takes a state by heads and a count of snapshots, and gives those newest first.
    delta_net_counts_snapshots = 1U << 4,
    /// ggml_ssm_scan takes a count of snapshots.
    scan_counts_snapshots = 1U << 5,
    /// ggml_clamp leaves its input alone.
    clamp_copies = 1U << 6,
    /// A plug-in's buffers and back ends have functions for strided copies.
    plugins_copy_rows = 1U << 7,
    /// Version 3 of the back-end API: a plug-in's buffers and their types have functions for lists of tensors.
    plugins_take_lists = 1U << 8,
    /// ggml_rope_yarn_corr_dims is private, and takes whether to round before its last argument.
    yarn_range_takes_rounding = 1U << 9,
    /// A meta device's split state says how often each segment repeats.
    segments_repeat = 1U << 10,
};

/// An op that takes the number after another's, and moves those that follow.
struct Insertion {
    ggml_op op = GGML_OP_NONE;
    ggml_op after = GGML_OP_NONE;
};

struct Release {
    Version version;
    /// A function that came with the changes. A build between two releases has the earlier one's number, and is known
    /// by this.
    const char* new_function = nullptr;
    unsigned changes = 0;
    /// These two end at the first GGML_OP_NONE.
    std::array<Insertion, 3> added_ops = {};
    std::array<ggml_op, 3> dropped_ops = {};
};

inline constexpr Release table[] = {
    {.version = {0, 9, 5}},
    {.version = {0, 9, 6}, .changes = compute_flag | lists_test_nodes},
    {.version = {0, 9, 7}, .changes = longer_plan},
    {.version = {0, 9, 8},
     .new_function = "ggml_gated_delta_net",
     .added_ops = {{{GGML_OP_GATED_DELTA_NET, GGML_OP_SOLVE_TRI}}}},
    {.version = {0, 10, 0}, .new_function = "ggml_backend_tensor_set_2d", .changes = plugins_copy_rows},
    {.version = {0, 12, 0}, .changes = state_in_rows},
    {.version = {0, 14, 0}, .changes = segments_repeat},
    {.version = {0, 15, 0},
     .new_function = "ggml_col2im_1d",
     .changes = delta_net_counts_snapshots,
     .added_ops = {{{GGML_OP_COL2IM_1D, GGML_OP_IM2COL_3D}}}},
    {.version = {0, 17, 0},
     .new_function = "ggml_lightning_indexer",
     .added_ops = {{{GGML_OP_LIGHTNING_INDEXER, GGML_OP_GATED_DELTA_NET}}}},
    {.version = {0, 17, 0},
     .new_function = "ggml_dsv4_hc_comb",
     .added_ops = {{{GGML_OP_DSV4_HC_COMB, GGML_OP_LIGHTNING_INDEXER},
                    {GGML_OP_DSV4_HC_PRE, GGML_OP_DSV4_HC_COMB},
                    {GGML_OP_DSV4_HC_POST, GGML_OP_DSV4_HC_PRE}}}},
    {.version = {0, 20, 0}, .changes = scan_counts_snapshots},
    {.version = {0, 25, 3}, .changes = clamp_copies},
    {.version = {1, 0, 0},
     .new_function = "ggml_top_k_mask",
     .changes = plugins_take_lists | yarn_range_takes_rounding,
     .added_ops = {{{GGML_OP_TOP_K_MASK, GGML_OP_DSV4_HC_POST},
                    {GGML_OP_SLEEP, GGML_OP_GLU},
                    {GGML_OP_SIGMOID_BACK, GGML_OP_SLEEP}}},
     .dropped_ops = {GGML_OP_ADD1, GGML_OP_DIAG_MASK_INF, GGML_OP_DIAG_MASK_ZERO}},
};

/// From one release to the last patch of another.
struct Span {
    Version first;
    Version last;
};

/// The releases that have been compared with the table.
inline constexpr Span served[] = {{{0, 9, 5}, {0, 21, 0}}, {{0, 25, 3}, {0, 25, 3}}, {{1, 0, 0}, {1, 0, 0}}};
inline constexpr char served_in_words[] = "0.9.5 to 0.21, 0.25.3 and 1.0";

constexpr bool is_served(Version version) {
    return std::ranges::any_of(served, [&](const Span& span) {
        return span.first <= version && Version{version.major, version.minor, 0} <= span.last;
    });
}

/// The private structs of 0.25.3 have not been compared.
constexpr bool knows_plugins_of(Version version) {
    return version < Version{0, 22, 0} || version.major >= 1;
}

constexpr int rows_up_to(Version version) {
    return static_cast<int>(std::ranges::count_if(table, [&](const Release& row) { return row.version <= version; }));
}

}  // namespace tenon::releases
