#include "abi/release.h"

#include <algorithm>
#include <atomic>
#include <span>
#include <vector>

#include "abi/boundary.h"
#include "base/error.h"

namespace tenon::abi {
namespace {

std::atomic<bool> layout_is_fixed = false;

std::string text_of(releases::Version version) {
    return format("{}.{}.{}", version.major, version.minor, version.patch);
}

}  // namespace

Dialect::Dialect(int rows) {
    std::vector<ggml_op> all(GGML_OP_COUNT);
    for (int op = 0; op < GGML_OP_COUNT; ++op) all[op] = static_cast<ggml_op>(op);
    std::vector<ggml_op> order(all.begin(), all.begin() + first_own_op);
    for (const releases::Release& row : releases::table) {
        for (const releases::Insertion& added : row.added_ops) {
            if (added.op != GGML_OP_NONE) std::erase(order, added.op);
        }
    }
    for (const releases::Release& row : std::span(releases::table).first(rows)) {
        changes |= row.changes;
        for (const auto& [op, after] : row.added_ops) {
            if (op != GGML_OP_NONE) order.insert(std::ranges::find(order, after) + 1, op);
        }
        for (const ggml_op op : row.dropped_ops) {
            if (op != GGML_OP_NONE) std::erase(order, op);
        }
    }
    for (const ggml_op op : all) {
        if (std::ranges::count(order, op) == 0) order.push_back(op);
    }
    std::ranges::copy(order, op_of_number.begin());
    for (const ggml_op number : all) number_of_op[order[number]] = number;
}

void require_client_has(releases::Change change, const char* function) {
    if (client_has(change)) return;
    const auto* const row = std::ranges::find_if(
        releases::table, [&](const releases::Release& release) { return (release.changes & change) != 0; });
    fail("{} is not supported for a program built for ggml {}. Rebuild it against ggml {} or later.", function,
         text_of(tenon_client.version), text_of(row->version));
}

void fix_tensor_layout() {
    layout_is_fixed.store(true, std::memory_order_relaxed);
}

}  // namespace tenon::abi

using namespace tenon;

const char* ggml_version() {
    static const auto* const text = new std::string(abi::text_of(tenon_client.version));
    return text->c_str();
}

void tenon_use_max_name(int bytes) {
    abi::guard([&] {
        if (bytes == tenon_client.max_name) return;
        require(bytes == releases::usual_max_name || bytes == releases::long_max_name,
                "GGML_MAX_NAME is {}, but Tenon serves {} and {}", bytes, releases::usual_max_name,
                releases::long_max_name);
        require(!abi::layout_is_fixed, "GGML_MAX_NAME is {} in one part of this program and {} in another", bytes,
                tenon_client.max_name);
        tenon_client.max_name = bytes;
    });
}
