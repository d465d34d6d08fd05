#include "runtime/nonfinite.h"

#include <algorithm>
#include <cmath>

#include "device/work.h"
#include "ir/ops.h"
#include "runtime/element_reader.h"

namespace tenon::runtime {
namespace {

using device::Operands;
using device::View;

template <class... Ops>
bool is_one_of(const ir::Op& op) {
    return (op.operation.is<Ops>() || ...);
}

bool is_function(const ir::Op& op, ir::UnaryFunction function) {
    return op.operation.is<ir::Unary>() && op.operation.as<ir::Unary>().function == function;
}

/// These move caches and padding whole, with cells that nobody has written and nobody will use.
bool moves_in_bulk(const ir::Op& op) {
    return is_one_of<ir::Copy, ir::Concat, ir::Repeat, ir::Insert, ir::Pad, ir::Roll>(op);
}

ir::TensorId mask_of(const ir::Op& op) {
    if (op.operation.is<ir::SoftMax>()) return op.inputs[1];
    if (op.operation.is<ir::TopKMask>()) return op.inputs[0];
    return is_one_of<ir::FlashAttention, ir::FlashAttentionBack, ir::LightningIndexer>(op) ? op.inputs[3] : ir::none;
}

bool reads_values_of(const ir::Op& op, int input) {
    if (op.inputs[input] == ir::none) return false;
    if (is_one_of<ir::Fill, ir::Im2Col, ir::Im2Col3d>(op)) return input != 0;
    return !is_one_of<ir::SetRows, ir::Im2ColBack>(op) || input == 0;
}

/// The row of the table that row `row` of a look-up's result, or of a store's values, stands for.
int64_t row_in_table(const ir::Op& op, const Operands& operands, int64_t row) {
    const bool stores = op.operation.is<ir::SetRows>();
    const ir::Shape& rows = stores ? operands.in[0].shape : operands.out.shape;
    const ir::Shape& table = stores ? operands.out.shape : operands.in[0].shape;
    const View& indices = operands.in[1];
    const ir::Shape place = coordinates_of(rows, row * rows[0]);
    const std::byte* const at =
        indices.row(place[2] % indices.shape[1], place[3] % indices.shape[2], 0) + place[1] * indices.strides[0];
    int64_t index = 0;
    if (indices.type == Type::i64) {
        std::memcpy(&index, at, sizeof index);
    } else {
        int32_t narrow = 0;
        std::memcpy(&narrow, at, sizeof narrow);
        index = narrow;
    }
    return std::clamp<int64_t>(index, 0, table[1] - 1) + table[1] * (place[2] + table[2] * place[3]);
}

/// Elements [first, first + count) of the result. Where the op maps elements, they come from `source` on in input 0.
struct Run {
    int64_t first;
    int64_t count;
    int64_t source;
};

/// Calls `visit` with each run that the op wrote, until it returns true.
template <class Visit>
bool any_written_run(const ir::Op& op, const Operands& operands, Visit visit) {
    const View& out = operands.out;
    if (out.empty()) return false;
    if (is_one_of<ir::SetRows, ir::GetRows>(op)) {
        const bool stores = op.operation.is<ir::SetRows>();
        const int64_t length = out.shape[0];
        for (int64_t row = 0; row < (stores ? operands.in[0] : out).rows(); ++row) {
            const int64_t there = row_in_table(op, operands, row) * length;
            if (visit(stores ? Run{there, length, row * length} : Run{row * length, length, there})) return true;
        }
        return false;
    }
    if (is_one_of<ir::GatedDeltaNet, ir::SsmScan>(op)) {
        const bool scans = op.operation.is<ir::SsmScan>();
        const View& values = operands.in[scans ? 1 : 2];
        const int64_t snapshots =
            scans ? op.operation.as<ir::SsmScan>().snapshots : op.operation.as<ir::GatedDeltaNet>().snapshots;
        const int64_t snapshot = (out.elements() - values.elements()) / snapshots;
        const int64_t written = std::clamp<int64_t>(values.shape[2], 1, snapshots) * snapshot;
        const bool newest_first = scans || op.operation.as<ir::GatedDeltaNet>().newest_first;
        return visit(Run{0, values.elements(), 0}) ||
               visit(Run{newest_first ? values.elements() : out.elements() - written, written, 0});
    }
    return visit(Run{0, out.elements(), 0});
}

class Judge {
public:
    Judge(const ir::Program& program, const compile::Origins& origins, const ir::Op& op, const Operands& operands)
        : program_(program),
          origins_(origins),
          op_(op),
          operands_(operands),
          inputs_(operands.in.begin(), operands.in.end()),
          maps_elements_(is_one_of<ir::Add, ir::Sub, ir::Mul, ir::Div, ir::Scale, ir::Clamp, ir::Unary, ir::Triangle,
                                   ir::Copy, ir::GetRows, ir::SetRows>(op)),
          asks_for_infinity_(has_infinite_parameter()),
          makes_mask_(is_one_of<ir::LightningIndexer, ir::TopKMask>(op) || is_used_as_mask() || is_log_of_step()),
          multiplies_(device::multiply_adds(program, op) > 0) {}

    /// `source` is the matching element of input 0, if the op has such.
    std::optional<Finding> judge(const BadElement& result, int64_t source) {
        const bool infinite = std::isinf(result.value);
        if (infinite && (asks_for_infinity_ || (makes_mask_ && result.value < 0))) return std::nullopt;
        const Finding finding = maps_elements_ ? blame_element(result, source) : blame_any(result);
        const bool carried = finding.input && (infinite ? !multiplies_ : moves_in_bulk(op_));
        return carried ? std::nullopt : std::optional(finding);
    }

private:
    bool has_infinite_parameter() const {
        const ir::Operation& operation = op_.operation;
        if (operation.is<ir::Fill>()) return std::isinf(operation.as<ir::Fill>().value);
        if (operation.is<ir::Scale>()) return std::isinf(operation.as<ir::Scale>().bias);
        return operation.is<ir::Triangle>() && std::isinf(operation.as<ir::Triangle>().fill);
    }

    bool start_together(ir::TensorId a, ir::TensorId b) const {
        if (a == ir::none || b == ir::none) return false;
        const ir::Tensor& first = program_.tensors[origins_.of(a)];
        const ir::Tensor& second = program_.tensors[origins_.of(b)];
        return first.buffer == second.buffer && first.offset == second.offset;
    }

    /// Such as a very negative number that a cast to F16 makes infinite.
    bool is_used_as_mask() const {
        return std::any_of(&op_ + 1, program_.ops.data() + program_.ops.size(),
                           [&](const ir::Op& later) { return start_together(mask_of(later), op_.output); });
    }

    /// That is how samplers turn a choice of tokens into a mask.
    bool is_log_of_step() const {
        return is_function(op_, ir::UnaryFunction::log) &&
               std::any_of(program_.ops.data(), &op_, [&](const ir::Op& earlier) {
                   return is_function(earlier, ir::UnaryFunction::step) &&
                          start_together(earlier.output, op_.inputs[0]);
               });
    }

    Finding blame_element(const BadElement& result, int64_t source) {
        Finding finding{result, std::nullopt, {}};
        const auto consider = [&](int input, int64_t element) {
            const float value = inputs_[input][element];
            if (std::isfinite(value) || (finding.input && !std::isnan(value))) return;
            finding = {result, input, {element, value}};
        };
        consider(0, source);
        if (is_one_of<ir::Add, ir::Sub, ir::Mul, ir::Div>(op_)) {
            const ir::Shape place = coordinates_of(operands_.out.shape, result.element);
            const ir::Shape& tile = operands_.in[1].shape;
            int64_t element = 0;
            for (int axis = ir::max_dims; axis-- > 0;) element = element * tile[axis] + place[axis] % tile[axis];
            consider(1, element);
        }
        return finding;
    }

    Finding blame_any(const BadElement& result) {
        if (!searched_) search_inputs();
        const std::optional<Finding>& found = std::isnan(result.value) && nan_ ? nan_ : infinity_ ? infinity_ : nan_;
        return found ? Finding{result, found->input, found->cause} : Finding{result, std::nullopt, {}};
    }

    void search_inputs() {
        searched_ = true;
        for (int input = 0; input < ir::max_inputs; ++input) {
            if (!reads_values_of(op_, input)) continue;
            const bool may_be_masked = op_.operation.is<ir::SoftMax>() || op_.inputs[input] == mask_of(op_);
            const int64_t end = operands_.in[input].elements();
            ElementReader& reader = inputs_[input];
            for (auto at = reader.next_nonfinite(0, end); at; at = reader.next_nonfinite(*at + 1, end)) {
                const float value = reader[*at];
                std::optional<Finding>& first = std::isnan(value) ? nan_ : infinity_;
                if (!first && !(may_be_masked && value < 0)) first = Finding{{}, input, {*at, value}};
                if (nan_ && infinity_) return;
            }
        }
    }

    const ir::Program& program_;
    const compile::Origins& origins_;
    const ir::Op& op_;
    const Operands& operands_;
    std::vector<ElementReader> inputs_;
    bool maps_elements_;
    bool asks_for_infinity_;
    bool makes_mask_;
    /// Nothing multiplies by an infinity on purpose, and the first op to do so can still name the weights.
    bool multiplies_;

    bool searched_ = false;
    /// The first of each among the inputs.
    std::optional<Finding> nan_;
    std::optional<Finding> infinity_;
};

}  // namespace

bool has_nonfinite(const ir::Op& op, const Operands& operands) {
    ElementReader result(operands.out);
    return any_written_run(op, operands, [&](const Run& run) {
        return result.next_nonfinite(run.first, run.first + run.count).has_value();
    });
}

std::optional<Finding> find_fault(const ir::Program& program, const compile::Origins& origins, const ir::Op& op,
                                  const Operands& operands) {
    Judge judge(program, origins, op, operands);
    ElementReader result(operands.out);
    std::optional<Finding> finding;
    any_written_run(op, operands, [&](const Run& run) {
        const int64_t end = run.first + run.count;
        for (auto at = result.next_nonfinite(run.first, end); at; at = result.next_nonfinite(*at + 1, end)) {
            finding = judge.judge({*at, result[*at]}, run.source + *at - run.first);
            if (finding) return true;
        }
        return false;
    });
    return finding;
}

}  // namespace tenon::runtime
