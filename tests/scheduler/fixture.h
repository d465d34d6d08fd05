#pragma once

#include <gmock/gmock.h>

#include "ggml-cpp.h"
#include "ggml-cpu.h"

namespace tenon::testing {

inline std::vector<float> values_of(const ggml_tensor* tensor) {
    std::vector<float> values(ggml_nelements(tensor));
    ggml_backend_tensor_get(tensor, values.data(), 0, ggml_nbytes(tensor));
    return values;
}

inline void fill(ggml_tensor* tensor, float value) {
    const std::vector<float> values(ggml_nelements(tensor), value);
    ggml_backend_tensor_set(tensor, values.data(), 0, ggml_nbytes(tensor));
}

class Scheduler : public ::testing::Test {
protected:
    static constexpr int64_t width = 32;

    Scheduler() {
        gain = ggml_new_tensor_1d(weights_.get(), GGML_TYPE_F32, width);
        matrix = ggml_new_tensor_2d(weights_.get(), GGML_TYPE_F32, width, width);
        buffer_.reset(ggml_backend_alloc_ctx_tensors(weights_.get(), cpu.get()));
        fill(gain, 2);
        fill(matrix, 0.25F);
    }

    static ggml_context_ptr new_context() { return ggml_context_ptr(ggml_init({1 << 20, nullptr, true})); }

    static ggml_backend_sched_ptr new_scheduler(std::vector<ggml_backend_t> backends) {
        return ggml_backend_sched_ptr(
            ggml_backend_sched_new(backends.data(), nullptr, static_cast<int>(backends.size()), 2048, false, true));
    }

    /// With every input equal to x > 0, every output is 16 + x.
    void build(int64_t tokens = 3) {
        ggml_reset(context.get());
        input = ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, width, tokens);
        ggml_set_input(input);
        normed = ggml_mul(context.get(), ggml_rms_norm(context.get(), input, 0), gain);
        product = ggml_mul_mat(context.get(), matrix, normed);
        output = ggml_add(context.get(), product, input);
        graph = graph_of(output);
    }

    ggml_cgraph* graph_of(ggml_tensor* result) const {
        ggml_cgraph* made = ggml_new_graph_custom(context.get(), 64, false);
        ggml_build_forward_expand(made, result);
        return made;
    }

    void allocate(float value) {
        ASSERT_TRUE(ggml_backend_sched_alloc_graph(scheduler.get(), graph));
        fill(input, value);
    }

    void compute() { ASSERT_EQ(ggml_backend_sched_graph_compute(scheduler.get(), graph), GGML_STATUS_SUCCESS); }
    void expect_output(float value) const {
        EXPECT_THAT(values_of(output), ::testing::Each(::testing::FloatNear(value, 1e-4F)));
    }
    size_t arena_size() const { return ggml_backend_sched_get_buffer_size(scheduler.get(), cpu.get()); }

    ggml_backend_ptr cpu{ggml_backend_cpu_init()};
    ggml_backend_sched_ptr scheduler = new_scheduler({cpu.get()});
    ggml_context_ptr context = new_context();
    ggml_tensor *gain, *matrix, *input{}, *normed{}, *product{}, *output{};
    ggml_cgraph* graph{};

private:
    ggml_context_ptr weights_ = new_context();
    ggml_backend_buffer_ptr buffer_;
};

}  // namespace tenon::testing
