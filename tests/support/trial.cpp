#include "support/trial.h"

#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "backends/reference/device.h"
#include "base/arithmetic.h"
#include "compile/compile.h"
#include "ir/verify.h"

namespace tenon::testing {
namespace {

constexpr auto nan_byte = std::byte{0xff};

/// Bytes on a device, which start as NaNs. In host memory they end where an unreadable page begins. In other memory
/// a margin follows them, which shows a write past the end.
class GuardedBytes {
public:
    GuardedBytes(const device::MemoryKind& kind, int64_t size)
        : size_(size), start_(kind.is_host() ? round_up(size, page) - size : 0), margin_(kind.is_host() ? 0 : 256) {
        memory_ = kind.allocate(start_ + size + (kind.is_host() ? page : margin_));
        memory_->fill(start_, static_cast<uint8_t>(nan_byte), size + margin_);
        if (kind.is_host()) mprotect(data() + size, page, PROT_NONE);
    }

    std::byte* data() const { return memory_->base() + start_; }

    void write(std::span<const std::byte> bytes) {
        if (!bytes.empty()) memory_->write(start_, bytes.data(), bytes.size());
    }

    std::vector<std::byte> read() const {
        std::vector<std::byte> bytes(size_ + margin_);
        if (!bytes.empty()) memory_->read(start_, bytes.data(), bytes.size());
        require(std::count(bytes.begin() + size_, bytes.end(), nan_byte) == margin_, "a kernel wrote past its buffer");
        return bytes;
    }

private:
    static constexpr int64_t page = 64 << 10;
    int64_t size_;
    int64_t start_;
    int64_t margin_;
    std::unique_ptr<device::Memory> memory_;
};

/// Calls `visit(address, index of its first element)` for each block.
template <class Visit>
void for_blocks(const device::View& view, Visit visit) {
    const int64_t block = info(view.type).block_elements;
    for (int64_t row = 0; row < view.rows(); ++row) {
        std::byte* const start = view.row(row);
        for (int64_t i = 0; i < view.shape[0] / block; ++i)
            visit(start + i * view.strides[0], row * view.shape[0] + i * block);
    }
}

}  // namespace

Values Trial::normal(int64_t count, float deviation) {
    Values values(count);
    std::normal_distribution<float> distribution(0, deviation);
    for (float& value : values) value = distribution(random_);
    return values;
}

ir::Layout Trial::space_out(const ir::TensorType& type, Spacing spacing) {
    if (spacing == Spacing::dense) return ir::Layout::dense(type);
    std::array<int, ir::max_dims> order{0, 1, 2, 3};
    std::shuffle(order.begin() + 1, order.end(), random_);
    if (spacing == Spacing::transposed) std::swap(order[0], order[number(1, 3)]);

    const TypeInfo& element = info(type.type);
    ir::Layout layout{type, {}};
    int64_t stride = element.block_bytes;
    for (const int axis : order) {
        layout.strides[axis] = stride;
        stride *= axis == 0 ? type.shape[0] / element.block_elements : type.shape[axis];
        stride += number(0, 2) * element.block_bytes;
    }
    return layout;
}

ir::TensorId Trial::add_tensor(const ir::Layout& layout, ir::Storage storage) {
    program_.tensors.push_back({layout, static_cast<ir::BufferId>(program_.buffers.size())});
    program_.buffers.push_back({layout.extent(), storage});
    contents_.emplace_back();
    return static_cast<ir::TensorId>(program_.tensors.size()) - 1;
}

ir::TensorId Trial::tensor(Type type, const ir::Shape& shape, const Values& values, Spacing spacing) {
    const ir::TensorId id = add_tensor(space_out({type, shape}, spacing), ir::Storage::external);
    contents_.back().assign(layout(id).extent(), nan_byte);
    for_blocks({layout(id), contents_.back().data()}, [&](std::byte* block, int64_t first) {
        info(type).encode(&values[first], block, info(type).block_elements, nullptr);
    });
    return id;
}

ir::TensorId Trial::tensor(Type type, const ir::Shape& shape, Spacing spacing) {
    const int64_t count = ir::TensorType{type, shape}.elements();
    if (!info(type).quantized) return tensor(type, shape, normal(count), spacing);

    // Some encoders are slow, so a few blocks are encoded and then drawn from at random.
    constexpr int64_t kinds = 12;
    const TypeInfo& element = info(type);
    std::vector<std::byte> blocks(kinds * element.block_bytes);
    element.encode(normal(kinds * element.block_elements).data(), blocks.data(), kinds * element.block_elements,
                   nullptr);
    const ir::TensorId id = add_tensor(space_out({type, shape}, spacing), ir::Storage::external);
    contents_.back().assign(layout(id).extent(), nan_byte);
    for_blocks({layout(id), contents_.back().data()}, [&](std::byte* block, int64_t /*first*/) {
        std::copy_n(&blocks[number(0, kinds - 1) * element.block_bytes], element.block_bytes, block);
    });
    return id;
}

ir::TensorId Trial::view(ir::TensorId source, const ir::Layout& layout, int64_t offset) {
    const ir::Tensor base = program_.tensors[source];
    program_.tensors.push_back({layout, base.buffer, base.offset + offset});
    return static_cast<ir::TensorId>(program_.tensors.size()) - 1;
}

ir::TensorId Trial::add_op(const ir::Operation& operation, const std::vector<ir::TensorId>& inputs,
                           ir::TensorId output) {
    ir::Op op{operation};
    std::ranges::copy(inputs, op.inputs.begin());
    const ir::TensorType result = ir::info(operation.id()).result(operation, program_.inputs_of(op));
    op.output = output != ir::none ? view(output, ir::Layout(layout(output)))
                                   : add_tensor(ir::Layout::dense(result), ir::Storage::transient);
    program_.ops.push_back(op);
    return op.output;
}

ir::TensorId Trial::keep(ir::TensorId tensor) {
    ir::Buffer& buffer = program_.buffers[program_.tensors[tensor].buffer];
    if (buffer.planned()) buffer.storage = ir::Storage::output;
    kept_.push_back(tensor);
    return tensor;
}

std::string Trial::description() const {
    std::string text = format("seed {}:", seed_);
    for (const ir::Op& op : program_.ops) {
        text += format(" {}", ir::info(op.operation.id()).name);
        for (const ir::TensorId input : op.inputs) {
            if (input != ir::none) text += " " + describe(program_.tensors[input]);
        }
    }
    return text;
}

ir::Program Trial::compiled(const device::Device& device, bool fused) const {
    ir::Program program = program_;
    const std::array devices{&device};
    const auto label = [&](ir::TensorId id) { return describe(program.tensors[id]); };
    compile::place(program, devices, label);
    if (fused) compile::fuse(program, devices);
    compile::add_scratch(program, devices);
    compile::validate_plan(program, compile::plan_memory(program), label);
    ir::verify(program);
    return program;
}

Values Trial::run(const device::Device& device, RunSettings settings) const {
    return execute(compiled(device, settings.fused), device, settings.threads);
}

Values Trial::expected() const {
    ir::Program program = program_;
    for (ir::Buffer& buffer : program.buffers) buffer.storage = ir::Storage::external;
    return execute(program, reference::device(), 1);
}

Values Trial::execute(const ir::Program& program, const device::Device& device, int threads) const {
    int64_t arena_size = 0;
    for (const ir::Buffer& buffer : program.buffers) {
        if (buffer.planned()) arena_size = std::max(arena_size, buffer.offset + buffer.size);
    }
    const GuardedBytes arena(device.memory(), round_up(arena_size, compile::arena_alignment));
    std::map<size_t, GuardedBytes> externals;
    std::vector<std::byte*> addresses(program.buffers.size());
    for (size_t id = 0; id < addresses.size(); ++id) {
        const ir::Buffer& buffer = program.buffers[id];
        if (buffer.planned()) addresses[id] = arena.data() + buffer.offset;
        if (buffer.storage != ir::Storage::external) continue;
        GuardedBytes& bytes = externals.try_emplace(id, device.memory(), buffer.size).first->second;
        bytes.write(contents_[id]);
        addresses[id] = bytes.data();
    }

    device::RunOptions options;
    options.threads = threads;
    const std::unique_ptr<device::Backend> backend = device.open();
    const std::unique_ptr<device::Executable> executable = backend->load(program, program.ops, addresses);
    executable->run(options);
    backend->wait(backend->record());

    Values values;
    for (const ir::TensorId id : kept_) {
        const ir::Tensor& tensor = program.tensors[id];
        const ir::Buffer& buffer = program.buffers[tensor.buffer];
        std::vector<std::byte> bytes = (buffer.planned() ? arena : externals.at(tensor.buffer)).read();
        const device::View view{tensor, bytes.data() + buffer.offset + tensor.offset};
        const size_t start = values.size();
        values.resize(start + view.elements());
        for_blocks(view, [&](const std::byte* block, int64_t first) {
            info(view.type).decode(block, &values[start + first], info(view.type).block_elements);
        });
    }
    return values;
}

double relative_error(const Values& actual, const Values& expected) {
    if (actual.size() != expected.size() || actual.empty()) return INFINITY;
    double error = 0;
    double size = 0;
    for (size_t i = 0; i < actual.size(); ++i) {
        if (!std::isfinite(actual[i]) || !std::isfinite(expected[i])) {
            if (actual[i] != expected[i] && !(std::isnan(actual[i]) && std::isnan(expected[i]))) return INFINITY;
            continue;
        }
        error += std::pow(double{actual[i]} - expected[i], 2);
        size += std::pow(double{expected[i]}, 2);
    }
    return error == 0 ? 0 : error / size;
}

bool same_bits(const Values& a, const Values& b) {
    return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size() * sizeof(float)) == 0;
}

}  // namespace tenon::testing
