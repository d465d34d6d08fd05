#include <algorithm>
#include <map>

#include "memmap/names.h"
#include "memmap/plan.h"
#include "memmap/table.h"

namespace tenon::memmap {
namespace {

class PlanReader {
public:
    PlanReader(std::string_view text, const std::string& name) : table_(text, name) { plan_.name = name; }

    Plan read() && {
        plan_.rows = table_.rows();
        plan_.inferred = !table_.has(Column::op) || !table_.has(Column::first_use) || !table_.has(Column::last_use) ||
                         !table_.has(Column::storage);
        while (!plan_.inferred && plan_.leaves < plan_.rows && is_leaf(plan_.leaves)) ++plan_.leaves;

        for (size_t row = 0; row < plan_.rows; ++row) plan_.tensors.push_back(read_tensor(row));
        tie_views();
        if (!plan_.inferred) add_scratch();

        if (table_.rounded()) plan_.warnings.emplace_back("A spreadsheet has rounded numbers, so all are approximate.");
        if (is_reordered()) plan_.warnings.emplace_back("The rows are out of order, so times may be wrong.");
        return std::move(plan_);
    }

private:
    bool is_leaf(size_t row) const { return table_.text(row, Column::op) == "NONE"; }

    Range read_bytes(size_t row, Column offset, Column size) {
        const uint64_t begin = table_.count(row, offset);
        return {begin, begin + read_size(row, size)};
    }

    uint64_t read_size(size_t row, Column column) {
        const uint64_t size = table_.count(row, column);
        total_bytes_ += size;
        if (total_bytes_ >> 63 != 0) table_.refuse(row, column, "less, since all sizes together may be 2^63");
        return size;
    }

    Range read_uses(size_t row) {
        if (table_.text(row, Column::first_use).empty() && table_.text(row, Column::last_use).empty()) return {};
        const Range used = {table_.count(row, Column::first_use), table_.count(row, Column::last_use) + 1};
        if (used.end <= used.begin) table_.refuse(row, Column::last_use, "at least first_use");
        return used;
    }

    Storage read_storage(size_t row) const {
        const auto* found = std::ranges::find(storage_names, table_.text(row, Column::storage));
        if (found == std::end(storage_names)) {
            table_.refuse(row, Column::storage, "client, input, output, transient, fused or unallocated");
        }
        return static_cast<Storage>(found - std::begin(storage_names));
    }

    size_t buffer_with(std::string_view id, std::string_view name) {
        const auto [entry, is_new] = buffers_.emplace(id, plan_.buffers.size());
        if (is_new) plan_.buffers.emplace_back().name = printable(name);
        return entry->second;
    }

    Tensor read_tensor(size_t row) {
        if (table_.id(row, Column::tensor_id).empty()) table_.refuse(row, Column::tensor_id, "a pointer");
        Tensor tensor;
        tensor.name = printable(table_.tensor_name(row));
        if (!is_leaf(row)) tensor.op = printable(table_.text(row, Column::op));
        tensor.type = printable(table_.text(row, Column::type));
        tensor.shape = printable(table_.text(row, Column::shape));
        if (row >= plan_.leaves) tensor.step = row - plan_.leaves;

        if (const std::string_view id = table_.id(row, Column::buffer_id); !id.empty()) {
            tensor.buffer = buffer_with(id, table_.text(row, Column::buffer_name));
            tensor.bytes = read_bytes(row, Column::offset, Column::size);
        } else {
            tensor.storage = Storage::unallocated;
            tensor.bytes = {0, read_size(row, Column::size)};
        }
        if (!plan_.inferred) {
            tensor.used = read_uses(row);
            tensor.storage = read_storage(row);
        }
        return tensor;
    }

    /// A view whose source is not in the file stands for those bytes itself.
    void tie_views() {
        std::map<std::string_view, size_t> owners;
        for (size_t row = 0; row < plan_.rows; ++row) {
            if (!table_.id(row, Column::tensor_view_src_id).empty()) continue;
            owners.emplace(table_.id(row, Column::tensor_id), row);
        }
        for (size_t row = 0; row < plan_.rows; ++row) {
            const auto owner = owners.find(table_.id(row, Column::tensor_view_src_id));
            if (owner != owners.end()) plan_.tensors[row].source = owner->second;
        }
    }

    static bool is_planned(const Tensor& tensor) { return tensor.buffer && tensor.storage != Storage::client; }

    /// A node that is fused away, or that writes to a cache, has its scratch where the plan's other tensors are.
    void add_scratch() {
        const auto planned = std::ranges::find_if(plan_.tensors, is_planned);
        const std::optional<size_t> arena = planned == plan_.tensors.end() ? std::nullopt : planned->buffer;
        for (size_t row = plan_.leaves; row < plan_.rows; ++row) {
            if (table_.text(row, Column::scratch_size).empty()) continue;
            const Tensor& node = plan_.tensors[row];
            Tensor scratch;
            scratch.name = node.name.empty() ? "scratch" : "scratch of " + node.name;
            scratch.op = node.op;
            scratch.storage = Storage::scratch;
            scratch.buffer = is_planned(node) ? node.buffer : arena;
            if (!scratch.buffer) scratch.buffer = buffer_with("", "Scratch");
            scratch.step = node.step;
            scratch.bytes = read_bytes(row, Column::scratch_offset, Column::scratch_size);
            scratch.used = {*node.step, *node.step + 1};
            plan_.tensors.push_back(std::move(scratch));
        }
    }

    /// A row's place is its time, which sorting the sheet destroys.
    bool is_reordered() const {
        for (size_t row = plan_.leaves; row < plan_.rows; ++row) {
            const Tensor& tensor = plan_.tensors[row];
            if (tensor.source > row || (!plan_.inferred && tensor.storage == Storage::client && is_leaf(row))) {
                return true;
            }
        }
        return false;
    }

    Table table_;
    Plan plan_;
    std::map<std::string_view, size_t> buffers_;
    uint64_t total_bytes_ = 0;
};

}  // namespace

Plan read_plan(std::string_view text, std::string_view name) {
    return PlanReader(text, printable(name)).read();
}

}  // namespace tenon::memmap
