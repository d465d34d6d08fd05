#include "abi/training/dataset.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "abi/boundary.h"
#include "abi/tensor.h"
#include "abi/training/storage.h"
#include "abi/training/trainer.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

size_t shard_bytes(const ggml_opt_dataset& set, const ggml_tensor& all) {
    return all.nb[1] * set.shard_points;
}

std::span<const int64_t> shards_of_batch(const ggml_opt_dataset& set, size_t data_bytes, bool with_labels,
                                         int64_t batch) {
    require(with_labels == (set.labels != nullptr), "the data set has {}labels, and the batch {}",
            with_labels ? "no " : "", with_labels ? "has" : "has none");
    const size_t each = shard_bytes(set, *set.data);
    require(data_bytes > 0 && data_bytes % each == 0, "a batch of {} bytes is not whole shards of {}", data_bytes,
            each);
    const auto count = static_cast<int64_t>(data_bytes / each);
    const int64_t batches = std::ssize(set.order) / count;
    require(batch >= 0 && batch < batches, "the data set has {} batches, so none is {}", batches, batch);
    return std::span(set.order).subspan(batch * count, count);
}

/// Calls `write(bytes, offset, size)` for each shard.
template <class Write>
void gather(const ggml_opt_dataset& set, const ggml_tensor& all, std::span<const int64_t> shards, Write write) {
    const size_t size = shard_bytes(set, all);
    for (size_t i = 0; i < shards.size(); ++i)
        write(static_cast<const std::byte*>(all.data) + shards[i] * size, i * size, size);
}

void gather_into(ggml_tensor& batch, const ggml_opt_dataset& set, const ggml_tensor& all,
                 std::span<const int64_t> shards) {
    if (batch.type != all.type || !layout_of(batch).is_dense() ||
        bytes_of(batch) != shards.size() * shard_bytes(set, all))
        fail("{} cannot take {} points of {}", label(batch), shards.size() * set.shard_points, label(all));
    gather(set, all, shards,
           [&](const std::byte* bytes, size_t offset, size_t size) { write_tensor(batch, bytes, offset, size); });
}

}  // namespace

void ggml_opt_dataset::shuffle(std::mt19937& random, int64_t count) {
    if (count < 0) count = std::ssize(order) * shard_points;
    require(count <= points() && count % shard_points == 0, "cannot shuffle {} of {} points in shards of {}", count,
            points(), shard_points);
    std::shuffle(order.begin(), order.begin() + count / shard_points, random);
}

void ggml_opt_dataset::load_batch(ggml_tensor& data_batch, ggml_tensor* labels_batch, int64_t batch) const {
    const auto shards = shards_of_batch(*this, bytes_of(data_batch), labels_batch != nullptr, batch);
    gather_into(data_batch, *this, *data, shards);
    if (labels != nullptr) gather_into(*labels_batch, *this, *labels, shards);
}

ggml_opt_dataset_t ggml_opt_dataset_init(ggml_type type_data, ggml_type type_label, int64_t ne_datapoint,
                                         int64_t ne_label, int64_t ndata, int64_t ndata_shard) {
    return guard([&] {
        require(ne_datapoint > 0 && ne_label >= 0 && ndata > 0 && ndata_shard > 0,
                "a data set cannot have {} points of {} elements, with labels of {}, in shards of {}", ndata,
                ne_datapoint, ne_label, ndata_shard);
        auto set = std::make_unique<ggml_opt_dataset>();
        set->context = new_context(2 * ggml_tensor_overhead());
        set->data = new_tensor(set->context.get(), {type_of(type_data), {ne_datapoint, ndata, 1, 1}});
        if (ne_label > 0) set->labels = new_tensor(set->context.get(), {type_of(type_label), {ne_label, ndata, 1, 1}});
        set->buffer = allocate_zeroed(*set->context, ggml_backend_cpu_buffer_type());
        set->shard_points = ndata_shard;
        set->order.resize(ndata / ndata_shard);
        std::iota(set->order.begin(), set->order.end(), 0);
        return set.release();
    });
}

void ggml_opt_dataset_free(ggml_opt_dataset_t dataset) {
    delete dataset;
}

int64_t ggml_opt_dataset_ndata(ggml_opt_dataset_t dataset) {
    return guard([&] { return deref(dataset, "the data set").points(); });
}

ggml_tensor* ggml_opt_dataset_data(ggml_opt_dataset_t dataset) {
    return guard([&] { return deref(dataset, "the data set").data; });
}

ggml_tensor* ggml_opt_dataset_labels(ggml_opt_dataset_t dataset) {
    return guard([&] { return deref(dataset, "the data set").labels; });
}

void ggml_opt_dataset_shuffle(ggml_opt_context_t opt_ctx, ggml_opt_dataset_t dataset, int64_t idata) {
    guard([&] { deref(dataset, "the data set").shuffle(deref(opt_ctx, "the optimiser").random, idata); });
}

void ggml_opt_dataset_get_batch(ggml_opt_dataset_t dataset, ggml_tensor* data_batch, ggml_tensor* labels_batch,
                                int64_t ibatch) {
    guard([&] { deref(dataset, "the data set").load_batch(deref(data_batch, "the batch"), labels_batch, ibatch); });
}

void ggml_opt_dataset_get_batch_host(ggml_opt_dataset_t dataset, void* data_batch, size_t nb_data_batch,
                                     void* labels_batch, int64_t ibatch) {
    guard([&] {
        const ggml_opt_dataset& set = deref(dataset, "the data set");
        const auto shards = shards_of_batch(set, nb_data_batch, labels_batch != nullptr, ibatch);
        const auto copy = [&](const ggml_tensor& all, void* batch) {
            std::byte* const out = &deref(static_cast<std::byte*>(batch), "the batch");
            gather(set, all, shards,
                   [&](const std::byte* bytes, size_t offset, size_t size) { std::copy_n(bytes, size, out + offset); });
        };
        copy(*set.data, data_batch);
        if (set.labels != nullptr) copy(*set.labels, labels_batch);
    });
}
