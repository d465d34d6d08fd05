#include "ir/serialize.h"

#include <algorithm>
#include <tuple>
#include <unordered_map>

#include "ir/verify.h"

namespace tenon::ir {
namespace {

constexpr uint32_t magic = 0x50'4e'45'54;  // "TENP"
/// Goes up with any change to the tables' fields, or to the numbers or parameters of ops.
constexpr uint32_t version = 1;
/// Back ends choose kernels by how an offset is aligned.
constexpr int64_t kept_alignment = 256;

template <class Row>
auto fields_of(Row& row) {
    using Plain = std::remove_const_t<Row>;
    if constexpr (std::is_same_v<Plain, Buffer>) {
        return std::tie(row.size, row.storage, row.offset, row.arena, row.holds_weights);
    } else if constexpr (std::is_same_v<Plain, Tensor>) {
        return std::tie(row.type, row.shape, row.strides, row.buffer, row.offset);
    } else {
        return std::tie(row.operation, row.inputs, row.output, row.scratch, row.step_size, row.fusion, row.transfer,
                        row.device, row.peer);
    }
}

template <class Row>
void put_table(ByteWriter& writer, const std::vector<Row>& table) {
    writer.put(uint64_t{table.size()});
    for (const Row& row : table) std::apply([&](const auto&... fields) { writer.put(fields...); }, fields_of(row));
}

template <class Row>
void get_table(ByteReader& reader, std::vector<Row>& table) {
    table.resize(reader.count(sizeof(Row) / 2));
    for (Row& row : table) std::apply([&](auto&... fields) { reader.get(fields...); }, fields_of(row));
}

}  // namespace

Bytes serialize(const Program& program) {
    ByteWriter writer;
    writer.put(magic, version);
    put_table(writer, program.buffers);
    put_table(writer, program.tensors);
    put_table(writer, program.ops);
    return std::move(writer.bytes);
}

Program deserialize(std::span<const std::byte> bytes) {
    Program program;
    try {
        ByteReader reader(bytes);
        require(reader.get<uint32_t>() == magic, "it does not begin as one");
        const auto found = reader.get<uint32_t>();
        require(found == version, "its format has version {}, and this build reads version {}", found, version);
        get_table(reader, program.buffers);
        get_table(reader, program.tensors);
        get_table(reader, program.ops);
        require(reader.at_end(), "it goes on after its last op");
    } catch (const Error& error) {
        fail("invalid program: {}", error.what());
    }
    verify(program);
    return program;
}

Excerpt excerpt_of(const Program& program, std::span<const Op> ops) {
    Excerpt excerpt{{.ops = {ops.begin(), ops.end()}, .tensors = {}, .buffers = {}}, {}};
    std::vector<Tensor>& tensors = excerpt.program.tensors;
    std::unordered_map<TensorId, TensorId> renumbered;
    const auto adopt = [&](TensorId& id) {
        if (id == none) return;
        const auto [entry, is_new] = renumbered.try_emplace(id, tensors.size());
        if (is_new) tensors.push_back(program.tensors[id]);
        id = entry->second;
    };
    for (Op& op : excerpt.program.ops) {
        std::ranges::for_each(op.inputs, adopt);
        adopt(op.output);
        adopt(op.scratch);
        op.device = 0;
        op.node = none;
    }

    std::vector<Tensor*> by_place(tensors.size());
    std::ranges::transform(tensors, by_place.begin(), [](Tensor& tensor) { return &tensor; });
    std::ranges::sort(by_place, {}, [](const Tensor* tensor) { return std::pair(tensor->buffer, tensor->offset); });
    std::vector<Buffer>& buffers = excerpt.program.buffers;
    for (Tensor* const tensor : by_place) {
        const Buffer& whole = program.buffers[tensor->buffer];
        const bool overlaps =
            !buffers.empty() && excerpt.sources.back().buffer == tensor->buffer &&
            (whole.storage == Storage::elided || tensor->offset < excerpt.sources.back().offset + buffers.back().size);
        if (!overlaps) {
            excerpt.sources.push_back({tensor->buffer, tensor->offset - tensor->offset % kept_alignment});
            buffers.push_back({.storage = whole.storage, .holds_weights = whole.holds_weights});
        }
        tensor->buffer = static_cast<BufferId>(buffers.size()) - 1;
        tensor->offset -= excerpt.sources.back().offset;
        buffers.back().size = std::max(buffers.back().size, tensor->offset + tensor->extent());
    }
    return excerpt;
}

}  // namespace tenon::ir
