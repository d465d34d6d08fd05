#include "abi/training/result.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "abi/boundary.h"
#include "abi/tensor.h"
#include "ggml-opt.h"

using namespace tenon::abi;

namespace {

void report(ggml_opt_result::Estimate estimate, double* value, double* uncertainty) {
    deref(value, "the place for the result") = estimate.value;
    if (uncertainty != nullptr) *uncertainty = estimate.uncertainty;
}

}  // namespace

ggml_opt_result::Estimate ggml_opt_result::loss() const {
    if (losses.empty()) return {0, NAN};
    const auto count = static_cast<double>(losses.size());
    const double total = std::accumulate(losses.begin(), losses.end(), 0.0);
    double squares = 0;
    for (const double each : losses) squares += (each - total / count) * (each - total / count);
    const double variance = count > 1 ? squares / (count - 1) : NAN;
    // That of a sum is, as in ggml, the spread of one batch.
    return averages ? Estimate{total / count, std::sqrt(variance / count)} : Estimate{total, std::sqrt(variance)};
}

ggml_opt_result::Estimate ggml_opt_result::accuracy() const {
    if (!correct || points == 0) return {NAN, NAN};
    const auto count = static_cast<double>(points);
    const double share = static_cast<double>(*correct) / count;
    return {share, points > 1 ? std::sqrt(share * (1 - share) / (count - 1)) : NAN};
}

ggml_opt_result_t ggml_opt_result_init() {
    return guard([] { return new ggml_opt_result; });
}

void ggml_opt_result_free(ggml_opt_result_t result) {
    delete result;
}

void ggml_opt_result_reset(ggml_opt_result_t result) {
    guard([&] { deref(result, "the result") = {}; });
}

void ggml_opt_result_ndata(ggml_opt_result_t result, int64_t* ndata) {
    guard([&] { deref(ndata, "the place for the count") = deref(result, "the result").points; });
}

void ggml_opt_result_loss(ggml_opt_result_t result, double* loss, double* unc) {
    guard([&] { report(deref(result, "the result").loss(), loss, unc); });
}

void ggml_opt_result_pred(ggml_opt_result_t result, int32_t* pred) {
    guard([&] {
        const std::vector<int32_t>& predictions = deref(result, "the result").predictions;
        if (!predictions.empty()) std::ranges::copy(predictions, &deref(pred, "the place for the predictions"));
    });
}

void ggml_opt_result_accuracy(ggml_opt_result_t result, double* accuracy, double* unc) {
    guard([&] { report(deref(result, "the result").accuracy(), accuracy, unc); });
}
