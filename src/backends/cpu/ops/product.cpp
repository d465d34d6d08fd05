#include "backends/cpu/ops/product.h"

#include <utility>

#include "base/arithmetic.h"

namespace tenon::cpu {
namespace {

constexpr int64_t cache_line = 64;

bool has_short_rows(const Factor& factor) {
    return row_bytes(factor.weights.type, factor.weights.shape[0]) < 1024;
}

/// How a product is cut into items. An item is a block of one factor's rows, for a block of one group's columns;
/// the column block varies fastest, so that a thread's consecutive items use the same panel. A panel's rows are
/// neighbours; otherwise a block has as many rows from each of the matrix's Bands.
struct Tiling {
    explicit Tiling(const Product& product) : passes(product.gate == Activation::identity ? 1 : 2) {
        const Routing& routing = *product.routing;
        const Factor& first = product.factors.front();
        // Small blocks even out the threads' ends, but with short rows whole vectors of results matter more.
        block_rows = Bands::count * (has_short_rows(first) ? 8 : 4);
        // Columns and panels cannot share the workspace. So few columns meet a panel only if many experts' slots
        // repeat.
        if (routing.most_columns >= first.kernels->min_panel_columns &&
            product.plan.place != ColumnPlan::Place::workspace) {
            min_panel_columns = first.kernels->min_panel_columns;
            block_rows = first.kernels->panel_rows;
            if (routing.usual_columns > max_tile_columns / 2)
                block_rows = std::max(block_rows, first.kernels->wide_panel_rows);
            for (const Factor& factor : product.factors) {
                panel_bytes =
                    std::max(panel_bytes, round_up(factor.kernels->panel_bytes(first.weights.shape[0]), cache_line));
            }
        }
        for (size_t factor = 0; factor < product.factors.size(); factor += passes) {
            row_blocks += factor_blocks[factor] = divide_up(product.factors[factor].weights.shape[1], block_rows);
        }
        column_blocks = divide_up(routing.usual_columns, max_tile_columns);
        items = routing.groups * row_blocks * column_blocks;
        const int64_t columns = std::min(routing.usual_columns, max_tile_columns);
        item_cost = passes * block_rows * row_bytes(first.weights.type, first.weights.shape[0]) * divide_up(columns, 2);
    }

    /// Factors that one item covers.
    int passes;
    int64_t block_rows;
    /// 0 if no panels are used.
    int64_t panel_bytes = 0;
    int64_t min_panel_columns = INT64_MAX;
    std::array<int64_t, ir::Projection::max_products> factor_blocks{};
    int64_t row_blocks = 0;
    int64_t column_blocks;
    int64_t items;
    int64_t item_cost;
};

int64_t workspace_bytes(const Product& product, const Tiling& tiling, const Preparer& prepare) {
    if (product.plan.place == ColumnPlan::Place::workspace)
        return prepare.workspace_bytes() + product.input.rows() * product.plan.stride;
    if (tiling.panel_bytes == 0) return 0;
    return std::max(tiling.passes * tiling.panel_bytes, (tiling.min_panel_columns - 1) * product.plan.stride);
}

class ProductPhase final : public Phase {
public:
    ProductPhase(Product product, const Tiling& tiling, const Preparer& prepare)
        : Phase(tiling.items, tiling.item_cost, workspace_bytes(product, tiling, prepare)),
          product_(std::move(product)),
          tiling_(tiling),
          prepare_(prepare) {
        for (size_t i = 0; i < product_.factors.size(); ++i)
            ends_[i] = product_.factors[i].weights.data + product_.factors[i].weights.extent();
    }

    Streams streams(int64_t first, int64_t end) const override {
        if (!product_.routing->is_fixed()) return {};
        const Item item = item_at(first);
        const Weights weights = matrix_of(item.factor, product_.routing->group(item.group).matrix);
        const int count = tiling_.panel_bytes > 0 ? 1 : Bands::count;
        const int64_t block_bytes = tiling_.block_rows / count * weights.stride;
        const int64_t blocks = tiling_.factor_blocks[item.factor];
        return {weights.data + item.row_block * block_bytes,
                std::min(divide_up(end - first, tiling_.column_blocks), blocks - item.row_block) * block_bytes, count,
                blocks * block_bytes};
    }

    void run(int64_t first, int64_t end, Worker& worker) const override {
        const std::byte* const columns = find_columns(worker);
        while (first < end) first += run_from(first, end, columns, worker);
    }

private:
    const std::byte* find_columns(Worker& worker) const {
        if (product_.plan.place == ColumnPlan::Place::input) return product_.input.data;
        if (product_.plan.place == ColumnPlan::Place::scratch) return product_.scratch;
        std::byte* const columns = worker.workspace + prepare_.workspace_bytes();
        if (std::exchange(worker.holding, 0) == Worker::nothing) {
            for (int64_t row = 0; row < product_.input.rows(); ++row)
                prepare_(row, columns + row * product_.plan.stride, worker.workspace);
        }
        return columns;
    }

    struct Item {
        int64_t group;
        int factor;
        int64_t row_block;
        int64_t column_block;
    };

    Item item_at(int64_t index) const {
        // Decode has one group and one column block, and would notice the divisions.
        const auto split = [](int64_t& rest, int64_t size) {
            if (rest < size) return std::exchange(rest, 0);
            return size == 1 ? 0 : std::exchange(rest, rest / size) % size;
        };
        Item item{};
        item.column_block = split(index, tiling_.column_blocks);
        item.row_block = split(index, tiling_.row_blocks);
        item.group = index;
        while (item.row_block >= tiling_.factor_blocks[item.factor])
            item.row_block -= tiling_.factor_blocks[item.factor++];
        return item;
    }

    /// Runs item `index`, and perhaps some after it, and returns how many.
    int64_t run_from(int64_t index, int64_t end, const std::byte* inputs, Worker& worker) const {
        const Item item = item_at(index);
        const Factor& factor = product_.factors[item.factor];
        const Routing::Group group = product_.routing->group(item.group);
        const bool by_panel = group.columns >= tiling_.min_panel_columns;
        const int64_t blocks = by_panel || tiling_.column_blocks > 1
                                   ? 1
                                   : std::min(end - index, tiling_.factor_blocks[item.factor] - item.row_block);
        const int64_t block_rows = by_panel ? tiling_.block_rows : tiling_.block_rows / Bands::count;
        const Bands bands{tiling_.factor_blocks[item.factor] * block_rows, factor.weights.shape[1]};
        const int64_t first_row = item.row_block * block_rows;
        const int64_t rows = std::min(blocks * block_rows, bands.matrix_rows - first_row);
        const int64_t panel_id = index - item.column_block;

        for (int64_t column = item.column_block * max_tile_columns; column < group.columns;
             column += tiling_.column_blocks * max_tile_columns) {
            const int64_t count = std::min(max_tile_columns, group.columns - column);
            std::array<Routing::Route, max_tile_columns> routes;
            product_.routing->routes(item.group, column, count, routes.data());
            if (!by_panel && tiling_.panel_bytes > 0 && factor.kernels->regroup != nullptr)
                inputs = regroup(item.group, {routes.data(), static_cast<size_t>(count)}, inputs, worker);
            const bool needs_packing = by_panel && std::exchange(worker.holding, panel_id) != panel_id;
            for (int pass = 0; pass < tiling_.passes; ++pass) {
                const Factor& current = product_.factors[item.factor + pass];
                const Weights weights = matrix_of(item.factor + pass, group.matrix);
                std::array<Column, max_tile_columns> columns;
                const std::byte* const form = inputs + product_.plan.offsets[item.factor + pass];
                std::transform(
                    routes.begin(), routes.begin() + count, columns.begin(),
                    [form, stride = product_.plan.stride, output = current.output,
                     addend = current.addend](Routing::Route route) {
                        return Column{form + route.input * stride, output[route.output], addend[route.output]};
                    });
                const Tile tile{first_row, rows, columns.data(), count,
                                pass == 0 ? Activation::identity : product_.gate};
                if (by_panel) {
                    std::byte* const panel = worker.workspace + pass * tiling_.panel_bytes;
                    if (needs_packing) current.kernels->pack_panel(weights, first_row, rows, panel);
                    current.kernels->multiply_panel(
                        panel, weights.length, tile,
                        upcoming(weights, first_row + rows, column, column + count, group.columns));
                } else {
                    current.kernels->multiply_rows(weights, tile, bands);
                }
            }
        }
        return blocks;
    }

    /// For an expert that too few rows chose for a panel: copies its columns to the workspace, as the other kernel
    /// takes them, and makes the routes lead there.
    const std::byte* regroup(int64_t group, std::span<Routing::Route> routes, const std::byte* dealt,
                             Worker& worker) const {
        const ColumnPlan& plan = product_.plan;
        const int64_t id = Worker::nothing - 1 - group;
        const bool is_held = std::exchange(worker.holding, id) == id;
        for (int64_t i = 0; i < std::ssize(routes); ++i) {
            const std::byte* const column = dealt + std::exchange(routes[i].input, i) * plan.stride;
            for (int form = 0; !is_held && form < plan.form_count; ++form) {
                plan.forms[form]->regroup(column + form * plan.form_bytes, product_.input.shape[0],
                                          worker.workspace + i * plan.stride + form * plan.form_bytes);
            }
        }
        return worker.workspace;
    }

    /// The part of the next panel's weights to fetch while working on the columns from `first` to `end`. Only the last
    /// columns fetch any, since the others' activations would push them out of the cache again.
    Upcoming upcoming(const Weights& weights, int64_t row, int64_t first, int64_t end, int64_t columns) const {
        const std::byte* const start = weights.data + row * weights.stride;
        const int64_t bytes = std::clamp<int64_t>(weights.end - start, 0, tiling_.block_rows * weights.stride);
        const int64_t fetching = std::min(columns, max_tile_columns);
        const auto before = [&](int64_t column) {
            return bytes * std::max<int64_t>(column - (columns - fetching), 0) / fetching;
        };
        return {start + before(first), before(end) - before(first)};
    }

    Weights matrix_of(int factor, int64_t matrix) const {
        const View& weights = product_.factors[factor].weights;
        return {weights.row(matrix * weights.shape[1]), weights.strides[1], weights.shape[0], ends_[factor],
                &info(weights.type)};
    }

    Product product_;
    Tiling tiling_;
    Preparer prepare_;
    std::array<const std::byte*, ir::Projection::max_products> ends_{};
};

}  // namespace

void add_product(Product product, const Kernels& kernels, Phases& phases) {
    const Tiling tiling(product);
    const Preparer prepare(product.plan, product.input, product.norm, kernels, tiling.panel_bytes > 0);
    if (product.plan.place == ColumnPlan::Place::scratch) {
        phases.push_back(
            each_item(product.input.rows(), 16 * product.input.shape[0], prepare.workspace_bytes(),
                      [=, scratch = product.scratch, stride = product.plan.stride](int64_t row, Worker& worker) {
                          prepare(row, scratch + row * stride, worker.workspace);
                      }));
    }
    phases.push_back(std::make_unique<ProductPhase>(std::move(product), tiling, prepare));
}

}  // namespace tenon::cpu
