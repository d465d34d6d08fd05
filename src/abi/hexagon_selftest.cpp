#include <array>
#include <cmath>

#include "abi/boundary.h"
#include "abi/handles.h"
#include "ggml-cpp.h"
#include "ggml-hexagon.h"
#include "tenon.h"

namespace tenon::abi {
namespace {

// A model that adds each token's embedding to a running sum, and multiplies the sum by a matrix of Q8_0. That takes a
// look-up, state that lasts, and the vector unit on several threads.
constexpr int width = 64;
constexpr int vocabulary = 40;

float embedding_at(int token, int i) {
    return static_cast<float>((token * 7 + i * 3) % 11 - 3);
}

float weight_at(int row, int i) {
    return static_cast<float>((row * 5 + i * i) % 13 - 6);
}

std::vector<float> tabulate(float (*value_at)(int, int)) {
    std::vector<float> values(vocabulary * width);
    for (int i = 0; i < vocabulary * width; ++i) values[i] = value_at(i / width, i % width);
    return values;
}

void succeed(int status) {
    if (status != 0) fail("the self-test failed: {}", std::string(tenon_last_error()));
}

void compile_model(ggml_backend_t backend) {
    const ggml_context_ptr owner(ggml_init({size_t{64} << 10, nullptr, false}));
    ggml_context* const context = owner.get();
    const auto matrix = [&](ggml_type type, float (*value_at)(int, int)) {
        ggml_tensor* tensor = ggml_new_tensor_2d(context, type, width, vocabulary);
        ggml_quantize_chunk(type, tabulate(value_at).data(), tensor->data, 0, vocabulary, width, nullptr);
        return tensor;
    };
    ggml_tensor* token = ggml_new_tensor_1d(context, GGML_TYPE_I32, 1);
    ggml_tensor* embedded = ggml_get_rows(context, matrix(GGML_TYPE_F32, embedding_at), token);
    ggml_tensor* sum = ggml_add_inplace(context, ggml_new_tensor_1d(context, GGML_TYPE_F32, width), embedded);
    ggml_cgraph* graph = ggml_new_graph_custom(context, 16, false);
    ggml_build_forward_expand(graph, ggml_mul_mat(context, matrix(GGML_TYPE_Q8_0, weight_at), sum));
    succeed(ggml_backend_hexagon_qwen35_compile(backend, graph, nullptr));
}

void check_steps(ggml_backend_t backend) {
    std::array<float, width> sum{};
    for (const auto& [token, position] : {std::pair{3, 0}, {39, 1}, {17, 2}, {8, 0}}) {
        std::array<float, vocabulary> logits{};
        succeed(ggml_backend_hexagon_qwen35_step(backend, token, position, logits.data(), logits.size()));
        for (int i = 0; i < width; ++i) sum[i] = (position == 0 ? 0 : sum[i]) + embedding_at(token, i);
        double error = 0;
        double size = 0;
        for (int row = 0; row < vocabulary; ++row) {
            double expected = 0;
            for (int i = 0; i < width; ++i) expected += weight_at(row, i) * sum[i];
            error += std::pow(logits[row] - expected, 2);
            size += std::pow(expected, 2);
        }
        require(error < 1e-3 * size, "the self-test failed: at position {} the logits are off by {:.1f}%", position,
                100 * std::sqrt(error / size));
    }
}

}  // namespace
}  // namespace tenon::abi

using namespace tenon;
using namespace tenon::abi;

int ggml_backend_hexagon_qwen35_selftest(ggml_backend_t backend) {
    return guard_reporting(-1, [&] {
        require(ggml_backend_is_hexagon(backend), "{} is not a Hexagon back end", ggml_backend_name(backend));
        const std::unique_ptr<ggml_backend> own = open_backend(backend->device);
        compile_model(own.get());
        check_steps(own.get());
        return 0;
    });
}
