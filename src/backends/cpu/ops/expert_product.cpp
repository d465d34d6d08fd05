// MulMatId, alone or as a fused projection. The rows that chose each expert are gathered, so that its weights are read
// once.

#include <utility>

#include "backends/cpu/ops/product.h"
#include "base/arithmetic.h"
#include "base/error.h"

namespace tenon::cpu {
namespace {

template <class Visit>
void for_slots(const View& ids, Visit visit) {
    for (int64_t token = 0; token < ids.shape[1]; ++token) {
        for (int64_t slot = 0; slot < ids.shape[0]; ++slot) {
            visit(*reinterpret_cast<const int32_t*>(ids.row(token) + slot * ids.strides[0]), slot, token);
        }
    }
}

/// A gated unit of zeros is zero too.
void clear_unused_slots(const View& ids, std::span<const View> results) {
    for_slots(ids, [&](int32_t expert, int64_t slot, int64_t token) {
        if (expert != ir::no_expert) return;
        for (const View& result : results) std::fill_n(result.row<float>(slot, token, 0), result.shape[0], 0.0F);
    });
}

/// The choices sorted by expert, in scratch memory.
class ExpertTable {
public:
    struct Entry {
        int64_t expert;
        int64_t first;
        int64_t count;
    };

    ExpertTable(int64_t experts, int64_t choices, std::byte* memory)
        : experts_(experts), choices_(choices), memory_(memory) {}

    /// No more experts than this can be chosen.
    int64_t size() const { return std::min(experts_, choices_); }
    int64_t bytes() const { return size() * sizeof(Entry) + choices_ * sizeof(Routing::Route); }
    int64_t workspace_bytes() const { return experts_ * static_cast<int64_t>(sizeof(int64_t)); }

    std::span<Entry> entries() const { return {reinterpret_cast<Entry*>(memory_), static_cast<size_t>(size())}; }
    Routing::Route* routes() const { return reinterpret_cast<Routing::Route*>(memory_ + size() * sizeof(Entry)); }

    void fill(const View& ids, int64_t inputs_per_token, std::byte* workspace) const {
        const auto for_choices = [&](auto visit) {
            for_slots(ids, [&](int32_t expert, int64_t slot, int64_t token) {
                if (expert != ir::no_expert) visit(expert, slot, token);
            });
        };
        const std::span next(reinterpret_cast<int64_t*>(workspace), experts_);
        std::ranges::fill(next, 0);
        for_choices([&](int32_t expert, int64_t /*slot*/, int64_t /*token*/) {
            require(expert >= 0 && expert < experts_, "mul_mat_id: there is no expert {} among {}", expert, experts_);
            ++next[expert];
        });
        std::ranges::fill(entries(), Entry{});
        auto entry = entries().begin();
        for (int64_t expert = 0, first = 0; expert < experts_; ++expert) {
            const int64_t count = std::exchange(next[expert], first);
            if (count > 0) *entry++ = {expert, first, count};
            first += count;
        }
        for_choices([&](int32_t expert, int64_t slot, int64_t token) {
            routes()[next[expert]++] = {token * inputs_per_token + slot % inputs_per_token,
                                        token * ids.shape[0] + slot};
        });
    }

private:
    int64_t experts_;
    int64_t choices_;
    std::byte* memory_;
};

class ExpertRouting final : public Routing {
public:
    ExpertRouting(const ExpertTable& table, const ir::Shape& ids)
        : Routing(table.size(), ids[1], divide_up(ids[0] * ids[1], table.size())), table_(table) {}

    bool is_fixed() const override { return false; }
    Group group(int64_t index) const override {
        return {table_.entries()[index].expert, table_.entries()[index].count};
    }

    void routes(int64_t group, int64_t first, int64_t count, Route* out) const override {
        std::copy_n(table_.routes() + table_.entries()[group].first + first, count, out);
    }

private:
    ExpertTable table_;
};

bool accepts(const StepLayout& step) {
    const ir::Projection form = ir::read_projection(step.ops);
    return accepts_factors(step, form) &&
           std::ranges::all_of(form.products, [](const auto& product) { return product.addend == ir::none; });
}

int64_t column_bytes(const StepLayout& step) {
    return ColumnPlan(step, ir::read_projection(step.ops)).scratch_bytes;
}

ExpertTable table_at(const StepLayout& step, std::byte* memory) {
    return {step.input_layout(0).shape[2], step.input_layout(2).elements(), memory};
}

void add_expert_product(const BoundStep& step, Phases& phases) {
    const View ids = step.input(2);
    const ir::Projection form = ir::read_projection(step.ops);
    std::vector<View> results;
    for (const ir::Projection::Product& part : std::span(form.products).first(form.glu ? 1 : form.product_count)) {
        results.push_back(step.view(form.glu ? form.gated_output : part.output));
    }
    const ExpertTable table = table_at(step, step.scratch() + column_bytes(step));
    phases.push_back(each_item(1, 64 * ids.elements(), table.workspace_bytes(),
                               [=, inputs = step.input_layout(1).shape[1]](int64_t, Worker& worker) {
                                   table.fill(ids, inputs, worker.workspace);
                                   clear_unused_slots(ids, results);
                               }));
    Product product = bind_factors(step, form);
    product.routing = std::make_unique<ExpertRouting>(table, ids.shape);
    add_product(std::move(product), step.kernels, phases);
}

}  // namespace

const OpKernel expert_product_kernel{accepts, add_expert_product, [](const StepLayout& step) {
                                         return column_bytes(step) + table_at(step, nullptr).bytes();
                                     }};

}  // namespace tenon::cpu
