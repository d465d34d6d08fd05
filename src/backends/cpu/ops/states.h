#pragma once

#include "backends/cpu/ops/rows.h"
#include "ir/fusion.h"

namespace tenon::cpu {

/// Where a recurrent step finds its old states, and where it puts its outputs and its new ones.
class StatePlaces {
public:
    struct Sizes {
        /// Of a head's state.
        int64_t length;
        int64_t rows;
        int64_t heads;
        /// In each sequence.
        int64_t tokens;
        int64_t sequences;
        int64_t snapshots = 1;
        bool newest_first = true;
    };

    StatePlaces(const BoundStep& step, const ir::Recurrence& form, const Sizes& sizes);

    /// Whether the result, and the table from which the step takes its state, suit the kernels.
    static bool accepts(const StepLayout& step, const ir::Recurrence& form);

    /// Sets all but the inputs, for some rows of a sequence's states, counted through its heads. Unless the step takes
    /// its state from a table, `old_states` are that sequence's.
    void place(Scan& scan, const float* old_states, int64_t sequence, int64_t first_row, int64_t rows) const;

private:
    Sizes sizes_;
    View table_;
    View indices_;
    float* outputs_;
    float* new_states_;
    int64_t snapshot_floats_;
};

}  // namespace tenon::cpu
