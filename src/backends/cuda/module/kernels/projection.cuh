#pragma once

#include "backends/cuda/module/blas.h"
#include "backends/cuda/module/kernels/column.cuh"
#include "backends/cuda/module/kernels/product_fragments.cuh"

// MulMat and MulMatId, alone or as a fused projection: the choice of a method, its working memory and its launches.
namespace tenon::cuda {

/// Takes what cuBLAS gave for a band of rows to the result.
struct FinishBand {
    Products products;
    Pair first;
    int pairs;
    int rows;
    /// [rows, column] for the product or the gate, and for the value.
    std::array<float*, 2> sums;
    const float* factors;

    __device__ void operator()(int index) const {
        const int pair = index % pairs;
        const int column = index / pairs;
        const auto sum = [&](int which) {
            const int row = std::min(products.gated ? pair : 2 * pair + which, rows - 1);
            return sums[products.gated ? which : 0][int64_t{column} * rows + row] * factors[column];
        };
        products.finish({first.product, first.index + pair}, column, {sum(0), sum(1)});
    }
};

class ProjectionPlan {
public:
    static bool accepts(const Step& step) {
        const ir::Projection form = ir::read_projection(step.ops);
        const device::View x = step.view(form.input);
        if (!is_float(x.type) || (form.norm && !accepts_norm(step, *form.norm))) return false;
        const device::View first = step.view(form.products[0].weights);
        for (int i = 0; i < form.product_count; ++i) {
            const device::View weights = step.view(form.products[i].weights);
            const bool quantized = info(weights.type).quantized;
            // All share one form of the activations and one routing, and the rows of a pair one way to be read.
            const bool fits_first =
                quantized == info(first.type).quantized && weights.shape[2] == first.shape[2] &&
                weights.shape[3] == first.shape[3] &&
                (!form.glu || (weights.type == first.type && weights.strides[0] == first.strides[0]));
            const ir::TensorId addend = form.products[i].addend;
            if (!is_readable(weights.type) || (quantized && !weights.has_dense_rows()) || !fits_first ||
                (addend != ir::none && !is_float(step.view(addend).type))) {
                return false;
            }
        }
        if (step.ops.front().fusion == ir::Fusion::head_projection) return accepts_heads(step, form);
        return step.out().type == Type::f32;
    }

    explicit ProjectionPlan(const Step& step) : step_(step), form_(ir::read_projection(step.ops)), scratch_(step) {
        x_ = step.view(form_.input);
        input_ = form_.norm ? normed_rows(step, *form_.norm) : NormedRows{x_};
        columns_ = step.view(form_.products[0].output).rows();
        bind_products();
        // Below this many columns, converting the weights for cuBLAS would take longer than multiplying them.
        constexpr int large_batch = 64;
        const ir::Shape matrices = weights(0).shape;
        uses_blas_ = form_.choices == ir::none && columns_ >= large_batch && matrices[2] * matrices[3] == 1 &&
                     have_one_blas_type() && Blas::is_installed();
        uses_blas_ ? plan_bands() : plan_tiles();
    }

    int64_t scratch_bytes() const { return scratch_.bytes(); }

    void enqueue(const Stream& stream) const { uses_blas_ ? enqueue_bands(stream) : enqueue_tiles(stream); }

private:
    /// Up to this many columns for each matrix, its rows are streamed.
    static constexpr int few_columns = 8;
    static constexpr int streamed_width = 4;

    /// Only the kernels that stream rows can end in heads.
    static bool accepts_heads(const Step& step, const ir::Projection& form) {
        if (form.choices != ir::none || step.view(form.input).rows() > few_columns) return false;
        const ir::Op* first_rope = nullptr;
        for (const ir::Projection::Product& product : std::span(form.products).first(form.product_count)) {
            const device::View result = step.view(product.output);
            if (!is_countable(result) || !FusedStore::accepts(step, product.set_rows)) return false;
            if (product.rope == nullptr) continue;
            const ir::Op& rope = *product.rope;
            if (first_rope == nullptr) first_rope = &rope;
            const device::View turned = step.view(rope.output);
            const ir::Shape first_shape = step.view(first_rope->output).shape;
            const bool is_like_first = rope.operation.as<ir::Rope>() == first_rope->operation.as<ir::Rope>() &&
                                       rope.inputs[1] == first_rope->inputs[1] &&
                                       rope.inputs[2] == first_rope->inputs[2] && turned.shape[0] == first_shape[0] &&
                                       turned.shape[2] == first_shape[2];
            const bool columns_are_tokens = turned.shape[0] * turned.shape[1] == result.shape[0];
            if (rope.operation.as<ir::Rope>().offset != 0) return false;
            if (!is_like_first || !columns_are_tokens || turned.shape[0] % 2 != 0 || !turned.is_dense()) return false;
        }
        return true;
    }

    device::View weights(int product) const { return step_.view(form_.products[product].weights); }
    int input_threads() const { return threads_for(vectors_in(x_.shape[0])); }

    void bind_products() {
        Products& products = factors_.products;
        for (int i = 0; i < form_.product_count; ++i) {
            const ir::Projection::Product& product = form_.products[i];
            device::View out = step_.view(product.output);
            if (product.rope != nullptr) out.data = step_.view(product.rope->output).data;
            products.each[i] = {weights(i), step_.view(product.addend), out};
        }
        products.count = form_.glu ? 1 : form_.product_count;
        if (!form_.glu) return;
        products.gated = true;
        products.glu = *form_.glu;
        products.each[0].out = step_.view(form_.gated_output);
        products.each[0].weights.has_vectors &= products.each[1].weights.has_vectors;
    }

    Heads bind_heads(const Stream& stream) const {
        Heads heads;
        for (int i = 0; i < form_.product_count; ++i) {
            const ir::Projection::Product& product = form_.products[i];
            if (product.rope != nullptr) {
                heads.each[i].turns = true;
                heads.rotation = {step_, *product.rope};
            }
            heads.each[i].store = {step_, product.set_rows, stream};
        }
        return heads;
    }

    /// Working memory with whole FloatVectors in each row.
    device::View take_rows(Type type, ir::Shape shape) {
        shape[0] = round_up(shape[0], 8);
        const ir::Layout layout = ir::Layout::dense({type, shape});
        return {layout, scratch_.take<std::byte>(layout.extent())};
    }

    void plan_tiles() {
        form_.choices == ir::none ? route_batches() : route_experts();
        factors_.quantized = info(weights(0).type).quantized;
        if (factors_.quantized) {
            factors_.pieces = static_cast<int>(x_.shape[0] / unit_elements);
            factors_.activations = rounded_ = scratch_.take<Rounded>(x_.rows() * factors_.pieces);
        } else {
            factors_.pieces = vectors_in(x_.shape[0]);
            prepared_ = take_rows(Type::f32, x_.shape);
            factors_.activations = prepared_.data;
        }
    }

    void route_batches() {
        Routing& routing = factors_.routing;
        const ir::Shape matrices = weights(0).shape;
        const auto runs = static_cast<int>(x_.shape[3] / matrices[3]);
        routing.matrices = static_cast<int>(matrices[2]);
        routing.run = static_cast<int>(x_.shape[1] * (x_.shape[2] / matrices[2]));
        // With no other matrix between them, the runs are one.
        (routing.matrices == 1 ? routing.run : routing.runs) *= runs;
        routing.width = routing.run == 1 ? 1 : routing.run <= few_columns ? streamed_width : TileShape::width;
        routing.tile_count = static_cast<int>(columns_ / routing.run * divide_up(routing.run, routing.width));
    }

    void route_experts() {
        Routing& routing = factors_.routing;
        const int64_t experts = weights(0).shape[2];
        routing.experts = {step_.view(form_.choices), static_cast<int>(experts), nullptr, ir::no_expert};
        routing.inputs_per_token = static_cast<int>(x_.shape[1]);
        routing.tile_count = static_cast<int>(columns_);
        // Sorting pays only if experts tend to be chosen more than once.
        if (x_.shape[2] <= few_columns || columns_ < 2 * experts || experts > SortByExpert::most_experts) return;
        routing.width = TileShape::width;
        routing.tile_count = static_cast<int>(columns_ / routing.width + experts);
        routing.tiles = scratch_.take<Tile>(routing.tile_count);
        routing.order = scratch_.take<int>(columns_);
    }

    void enqueue_tiles(const Stream& stream) const {
        Factors factors = factors_;
        factors.routing.experts.fault = stream.fault;
        const Routing& routing = factors.routing;
        const Heads heads = bind_heads(stream);
        const auto try_column = factors.quantized ? try_project_column<Rounded> : try_project_column<FloatVector>;
        if (routing.width == 1 && stream.hardware.has(device::KernelFamily::decode) &&
            try_column(stream, factors, heads, input_))
            return;

        if (routing.tiles != nullptr)
            launch(stream, 1, most_threads, SortByExpert{routing, static_cast<int>(columns_)});
        if (factors.quantized) {
            launch(stream, x_.rows(), input_threads(), RoundRows{input_, rounded_});
        } else {
            norm_rows(stream, input_, prepared_);
        }

        const auto multiply = [&](int pairs, int threads, const auto& kernel) {
            launch(stream, factors.products.blocks(pairs) * routing.tile_count, threads, kernel);
        };
        constexpr int warps = StreamRows<1>::warps;
        if (routing.width == 1) {
            multiply(warps, warps * warp_size, StreamRows<1>{factors, heads});
        } else if (routing.width == streamed_width) {
            multiply(warps, warps * warp_size, StreamRows<streamed_width>{factors, heads});
        } else if (factors.quantized && stream.hardware.has(device::KernelFamily::batch_products)) {
            launch_large(stream, factors.products.blocks(MultiplyFragments::pairs) * routing.tile_count,
                         MultiplyFragments{factors});
        } else if (factors.quantized) {
            multiply(TileShape::pairs, most_threads, MultiplyTiles<Unit, Rounded>{factors, {}});
        } else {
            multiply(TileShape::pairs, most_threads, MultiplyTiles<FloatVector, FloatVector>{factors, {}});
        }
    }

    /// cuBLAS wants both factors in one type.
    Type blas_type(int product) const { return is_float(weights(product).type) ? weights(product).type : Type::f16; }

    bool have_one_blas_type() const {
        for (int i = 1; i < form_.product_count; ++i) {
            if (blas_type(i) != blas_type(0)) return false;
        }
        return true;
    }

    static bool needs_conversion(const device::View& matrix) {
        return !is_float(matrix.type) || !matrix.has_dense_rows() || matrix.strides[1] > INT32_MAX ||
               matrix.strides[1] < row_bytes(matrix.type, matrix.shape[0]);
    }

    /// The weights go through cuBLAS in bands of rows, which bounds the memory for their copies and their sums.
    void plan_bands() {
        constexpr int64_t most_weights = 64 << 20;
        constexpr int64_t most_sums = 8 << 20;
        constexpr int64_t most_rows = 8192;
        const int64_t length = x_.shape[0];
        int64_t tallest = 0;
        bool converts = false;
        for (int i = 0; i < form_.product_count; ++i) {
            tallest = std::max(tallest, weights(i).shape[1]);
            converts |= needs_conversion(weights(i));
        }
        const int64_t limit = std::clamp<int64_t>(std::min(most_weights / length, most_sums / columns_), 1, most_rows);
        band_rows_ = round_up(divide_up(tallest, divide_up(tallest, limit)), 8);

        prepared_ = take_rows(blas_type(0), {length, columns_, 1, 1});
        column_factors_ = scratch_.take<float>(columns_);
        if (converts) converted_ = take_rows(blas_type(0), {length, band_rows_, 1, 1});
        for (int i = 0; i < (form_.glu ? 2 : 1); ++i) band_sums_[i] = scratch_.take<float>(band_rows_ * columns_);
    }

    void multiply_band(const Stream& stream, device::View band, int first_row, int rows, float* sums) const {
        const bool converts = needs_conversion(band);
        band.data += first_row * band.strides[1];
        band.shape[1] = rows;
        if (converts) {
            device::View copy = converted_;
            copy.shape = band.shape;
            decode_rows(stream, band, copy);
            band = copy;
        }
        stream.blas->multiply(band, prepared_, sums);
    }

    void enqueue_bands(const Stream& stream) const {
        launch(stream, columns_, input_threads(), NarrowRows{input_, prepared_, column_factors_});
        const Products& products = factors_.products;
        const int rows_per_pair = products.gated ? 1 : 2;
        for (int product = 0; product < products.count; ++product) {
            const int height = products.each[product].weights.shape[1];
            for (int first = 0; first < height; first += band_rows_) {
                const int rows = std::min<int>(band_rows_, height - first);
                multiply_band(stream, weights(product), first, rows, band_sums_[0]);
                if (products.gated) multiply_band(stream, weights(1), first, rows, band_sums_[1]);
                const int pairs = divide_up(rows, rows_per_pair);
                launch_each(
                    stream, pairs * columns_,
                    FinishBand{products, {product, first / rows_per_pair}, pairs, rows, band_sums_, column_factors_});
            }
        }
    }

    const Step& step_;
    ir::Projection form_;
    Scratch scratch_;
    device::View x_;
    NormedRows input_;
    int64_t columns_ = 0;
    Factors factors_;
    bool uses_blas_ = false;

    /// The activations are in one of these.
    Rounded* rounded_ = nullptr;
    device::View prepared_;

    int64_t band_rows_ = 0;
    device::View converted_;
    std::array<float*, 2> band_sums_{};
    float* column_factors_ = nullptr;
};

inline constexpr OpKernel projection_kernel{
    ProjectionPlan::accepts, [](const Step& step, const Stream& stream) { ProjectionPlan(step).enqueue(stream); },
    [](const Step& step) { return ProjectionPlan(step).scratch_bytes(); }};

}  // namespace tenon::cuda
