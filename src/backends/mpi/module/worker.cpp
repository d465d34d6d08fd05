#include "backends/mpi/module/worker.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "ir/serialize.h"

namespace tenon::mpi {
namespace {

constexpr DeviceIndex cpu = 0;

template <class T>
void put_answer(ByteWriter& reply, const T& value) {
    std::memcpy(reply.put_blank(sizeof value), &value, sizeof value);
}

bool supports(const device::Device& device, ByteReader& reader) {
    const auto operation = reader.get<ir::Operation>();
    const auto get_layout = [&](ir::Layout& layout) { reader.get(layout.type, layout.shape, layout.strides); };
    ir::Layout output{};
    get_layout(output);
    std::array<ir::Layout, ir::max_inputs> layouts{};
    ir::Inputs inputs;
    for (int i = 0; i < ir::max_inputs; ++i) {
        if (!reader.get<bool>()) continue;
        get_layout(layouts[i]);
        inputs.layouts[i] = &layouts[i];
    }
    return device.supports(operation, inputs, output);
}

}  // namespace

Worker::Worker(Link& link, Watchdog& watchdog, const Devices& devices, const Rank& rank)
    : link_(link), watchdog_(watchdog), devices_(devices), rank_(rank), backends_(devices.size()), collectives_(link) {}

Bytes Worker::carry_out(std::span<const std::byte> message) {
    watchdog_.set_working(true);
    ByteWriter reply;
    try {
        for (ByteReader reader(message); !reader.at_end();) carry_out(reader.get<Command>(), reader, reply);
        wait_for_devices();
    } catch (const std::bad_alloc&) {
        link_.abort(link_.rank(), "it is out of memory");
    } catch (const OutOfMemory& error) {
        link_.abort(link_.rank(), format("it is out of memory: {}", error.what()));
    } catch (const std::exception& error) {
        link_.abort(link_.rank(), error.what());
    }
    watchdog_.set_working(false);
    return std::move(reply.bytes);
}

void Worker::carry_out(Command command, ByteReader& reader, ByteWriter& reply) {
    struct Range {
        Address address;
        uint64_t size;
    };
    const auto get_range = [&] { return Range{reader.get<Address>(), reader.get<uint64_t>()}; };
    switch (command) {
        case Command::allocate: {
            const auto device = reader.get<DeviceIndex>();
            const auto [address, size] = get_range();
            return reply.put(allocate(device, address, size));
        }
        case Command::free: wait_for_devices(); return space_.remove(reader.get<Address>());
        case Command::expect_dense_use: return space_.place_of(reader.get<Address>(), 0).memory.expect_dense_use();
        case Command::write: {
            const auto address = reader.get<Address>();
            return write(address, reader.view());
        }
        case Command::read: {
            const auto [address, size] = get_range();
            return read(address, reply.put_blank(size), size);
        }
        case Command::fill: {
            const auto [address, size] = get_range();
            const AddressSpace::Place place = space_.place_of(address, size);
            return place.memory.fill(place.offset, reader.get<uint8_t>(), size);
        }
        case Command::find_share: {
            const auto address = reader.get<Address>();
            const std::optional<MappedShare> found = find_share(Share::read_from(reader));
            if (found) space_.store(address, *found);
            return put_answer(reply, found.has_value());
        }
        case Command::keep_share: {
            const auto [address, size] = get_range();
            return keep(address, size, reader.get<Digest>());
        }
        case Command::load: {
            Loaded& loaded = programs_[reader.get<uint64_t>()];
            reader.get(loaded.device);
            loaded.program = ir::deserialize(reader.view());
            reader.get(loaded.addresses);
            return require(loaded.addresses.size() == loaded.program.buffers.size(), "a program lacks addresses");
        }
        case Command::run: {
            Loaded& loaded = programs_.at(reader.get<uint64_t>());
            return run(loaded, reader.get<int32_t>());
        }
        case Command::unload:
            wait_for_devices();
            programs_.erase(reader.get<uint64_t>());
            return;
        case Command::send_tensor: {
            const auto [address, size] = get_range();
            Bytes bytes(size);
            read(address, bytes.data(), size);
            return link_.send(reader.get<int32_t>(), Tag::tensor, std::move(bytes));
        }
        case Command::receive_tensor: {
            const auto [address, size] = get_range();
            const Bytes bytes = link_.receive(reader.get<int32_t>(), Tag::tensor);
            require(bytes.size() == size, "it was sent {} bytes, and expected {}", bytes.size(), size);
            return write(address, bytes);
        }
        case Command::exchange: return exchange(reader);
        case Command::ping: reader.view(); return;
        case Command::stop: has_stopped_ = true; return;
        default: return answer(command, reader, reply);
    }
}

void Worker::answer(Command command, ByteReader& reader, ByteWriter& reply) const {
    const auto index = reader.get<DeviceIndex>();
    const device::Device& device = *devices_.at(index);
    switch (command) {
        case Command::supports: return put_answer(reply, supports(device, reader));
        case Command::supports_fused: {
            const ir::Program program = ir::deserialize(reader.view());
            return put_answer(reply, device.supports_fused(program, program.ops));
        }
        case Command::scratch_bytes: {
            const ir::Program program = ir::deserialize(reader.view());
            return put_answer(reply, device.scratch_bytes(program, program.ops));
        }
        case Command::memory_use: return put_answer(reply, memory_use(index));
        case Command::measure: return put_answer(reply, device.measure(rank_.threads));
        default: fail("there is no command {}", static_cast<int>(command));
    }
}

device::MemoryUse Worker::memory_use(DeviceIndex device) const {
    if (device != cpu) return devices_[device]->memory_use();
    return {rank_.memory_share - std::min<uint64_t>(rank_.memory_share, space_.bytes_on(cpu)), rank_.memory_share};
}

std::string Worker::allocate(DeviceIndex device, Address address, size_t size) {
    // The system would promise it, and kill the rank when the pages are used.
    if (const size_t taken = space_.bytes_on(cpu); device == cpu && taken + size > rank_.memory_limit) {
        return format("it needs {} bytes more, and has taken {} of the {} that it had free", Grouped{size},
                      Grouped{taken}, Grouped{rank_.memory_limit});
    }
    try {
        const device::MemoryKind& kind = devices_.at(device)->memory();
        space_.add(address, device, kind.is_host(), kind.allocate(size));
    } catch (const OutOfMemory& error) {
        return error.what();
    }
    return {};
}

void Worker::keep(Address address, size_t size, const Digest& digest) {
    const AddressSpace::Place place = space_.place_of(address, size);
    try {
        if (keeps_shares_) keep_share(digest, place.memory, place.offset, size);
    } catch (const std::runtime_error& error) {
        keeps_shares_ = false;
        log(LogLevel::warning, "{} will have to be sent its weights again: {}", link_.name_of(link_.rank()),
            error.what());
    }
}

void Worker::bind(Loaded& loaded) {
    const ir::Program& program = loaded.program;
    std::vector<int64_t> first_used(program.buffers.size(), INT64_MAX);
    for (const ir::Tensor& tensor : program.tensors) {
        if (!tensor.empty()) first_used[tensor.buffer] = std::min(first_used[tensor.buffer], tensor.offset);
    }
    std::vector<char> is_written(program.buffers.size());
    for (const ir::Op& op : program.ops) is_written[program.tensors[op.output].buffer] = 1;

    std::vector<std::byte*> addresses(program.buffers.size());
    wait_for_devices();
    // Resolving one buffer can move another.
    while (std::exchange(loaded.version, space_.version()) != space_.version()) {
        for (size_t id = 0; id < addresses.size(); ++id) {
            const ir::Buffer& buffer = program.buffers[id];
            const int64_t start = first_used[id];
            if (buffer.storage == ir::Storage::elided || start == INT64_MAX) continue;
            const Address address = loaded.addresses[id] + start;
            require(space_.device_at(address) == loaded.device, "a program uses the memory of another device");
            addresses[id] = space_.resolve(address, buffer.size - start, is_written[id] != 0) - start;
        }
    }
    loaded.executable = backend(loaded.device).load(program, program.ops, addresses);
}

void Worker::run(Loaded& loaded, int most_threads) {
    if (loaded.version != space_.version()) bind(loaded);
    device::RunOptions options;
    options.threads = std::clamp(most_threads, 1, rank_.threads);
    loaded.executable->run(options);
}

void Worker::exchange(ByteReader& reader) {
    const auto kind = reader.get<ir::Transfer>();
    const auto size = reader.get<uint64_t>();
    const auto parties = reader.get<std::vector<Party>>();
    const std::byte* const result = collectives_.exchange(
        kind, size, parties,
        [&](const Party& party, std::byte* target) { read(party.input, target, party.input_bytes); });
    for (const Party& party : parties) {
        if (party.rank == link_.rank()) write(party.output, {result, size});
    }
}

void Worker::read(Address address, std::byte* target, size_t size) {
    backend(space_.device_at(address)).download(target, space_.resolve(address, size, false), size);
}

void Worker::write(Address address, std::span<const std::byte> bytes) {
    backend(space_.device_at(address)).upload(space_.resolve(address, bytes.size(), true), bytes.data(), bytes.size());
}

device::Backend& Worker::backend(DeviceIndex device) {
    if (!backends_.at(device)) backends_[device] = devices_[device]->open();
    return *backends_[device];
}

void Worker::wait_for_devices() {
    for (const auto& opened : backends_) {
        if (opened) opened->wait(opened->record());
    }
}

}  // namespace tenon::mpi
