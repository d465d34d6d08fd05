#include "backends/hexagon/session.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/arithmetic.h"
#include "base/log.h"

namespace tenon::hexagon {
namespace {

using wire::Fault;

constexpr size_t page = 4096;

std::string explain(const wire::Reply& reply, const Draft& draft) {
    const auto op = [&] { return reply.subject < draft.names.size() ? draft.names[reply.subject] : "?"; };
    switch (reply.fault) {
        case Fault::wrong_version:
            return format("the DSP's library speaks version {}, and this one {}. Deploy both from one build.",
                          reply.subject, wire::version);
        case Fault::no_memory: return "the DSP is out of memory";
        case Fault::no_threads: return "the DSP cannot start a thread";
        case Fault::bad_buffer: return format("the DSP cannot reach buffer {}", reply.subject);
        case Fault::bad_tensor: return format("tensor {} is misaligned or does not lie in its buffer", reply.subject);
        case Fault::bad_op: return format("the DSP refuses op {}, {}", reply.subject, op());
        case Fault::bad_index: return format("{}: an index is out of range, in op {}", op(), reply.subject);
        default: return format("the DSP did not understand a message (fault {})", static_cast<uint32_t>(reply.fault));
    }
}

void check(const wire::Reply& reply, const Draft& draft) {
    if (reply.fault != Fault::ok) fail("{}: {}", device_name, explain(reply, draft));
}

wire::Request request_to(wire::Verb verb, uint32_t program = 0) {
    wire::Request request{};
    request.version = wire::version;
    request.verb = verb;
    request.program = program;
    return request;
}

template <class Row>
uint32_t append(std::vector<std::byte>& bytes, const std::vector<Row>& table) {
    const std::span<const std::byte> more = std::as_bytes(std::span(table));
    bytes.insert(bytes.end(), more.begin(), more.end());
    return table.size();
}

}  // namespace

Session::~Session() {
    discard(descriptor_);
    discard(acknowledgement_);
}

SharedBytes Session::allocate_bytes(size_t size) {
    const SharedBytes bytes = transport_->allocate(size);
    if (bytes.base == nullptr) throw OutOfMemory(format("{}: cannot allocate {} bytes", device_name, Grouped{size}));
    return bytes;
}

std::shared_ptr<std::byte> Session::allocate(size_t size) {
    const std::lock_guard lock(mutex_);
    if (size > addressable_bytes || size + wire::overread > addressable_bytes - allocated_) {
        throw OutOfMemory(
            format("{} has a 32-bit address space, with room for {} MiB. {} MiB are in use, and {} more "
                   "do not fit. Use a smaller model, type or context.",
                   device_name, Grouped{addressable_bytes >> 20}, Grouped{allocated_ >> 20}, Grouped{size >> 20}));
    }
    const SharedBytes bytes = allocate_bytes(round_up(size + wire::overread, page));
    std::shared_ptr<std::byte> owner(bytes.base, [this](std::byte* base) { release(base); });
    regions_[reinterpret_cast<uintptr_t>(bytes.base)] = {bytes, owner};
    allocated_ += bytes.size;
    return owner;
}

void Session::release(std::byte* base) noexcept {
    const std::lock_guard lock(mutex_);
    const auto entry = regions_.find(reinterpret_cast<uintptr_t>(base));
    Region& region = entry->second;
    std::vector<const Draft*> users;
    for (const auto& [draft, loaded] : loaded_) {
        if (std::ranges::count(loaded.regions, &region) != 0) users.push_back(draft);
    }
    for (const Draft* draft : users) forget(draft);
    allocated_ -= region.bytes.size;
    discard(region);
    regions_.erase(entry);
}

Session::Region* Session::region_of(uintptr_t address) {
    auto entry = regions_.upper_bound(address);
    if (entry == regions_.begin()) return nullptr;
    --entry;
    return address - entry->first < entry->second.bytes.size ? &entry->second : nullptr;
}

std::shared_ptr<std::byte> Session::owner_of(uintptr_t address) {
    const std::lock_guard lock(mutex_);
    const Region* const region = region_of(address);
    return region != nullptr ? region->owner.lock() : nullptr;
}

size_t Session::allocated_bytes() {
    const std::lock_guard lock(mutex_);
    return allocated_;
}

device::Traffic Session::traffic() {
    const std::lock_guard lock(mutex_);
    return traffic_;
}

template <class Use>
void Session::use_connection(Use use) {
    try {
        use();
    } catch (const Error& error) {
        connection_.reset();
        loaded_.clear();
        descriptor_.mapped = acknowledgement_.mapped = false;
        for (auto& [base, region] : regions_) region.mapped = false;
        fail("{}: {}", device_name, error.what());
    }
}

void Session::require_own_process() const {
    require(getpid() == process_, "{} was opened before a fork, and the child cannot use it", device_name);
}

void Session::map(Region& region) {
    if (region.mapped) return;
    require_own_process();
    use_connection([&] { connection_->map(region.bytes); });
    region.mapped = true;
    ++traffic_.buffers_registered;
}

void Session::discard(Region& region) noexcept {
    try {
        if (region.mapped && getpid() == process_) use_connection([&] { connection_->unmap(region.bytes); });
    } catch (const Error& error) {
        log(LogLevel::warning, "{}", error.what());
    }
    if (region.bytes.base != nullptr) transport_->release(region.bytes);
    region = {};
}

void Session::reserve(Region& mailbox, size_t size) {
    if (mailbox.bytes.size >= size) return;
    discard(mailbox);
    mailbox.bytes = allocate_bytes(std::bit_ceil(size));
}

wire::Reply Session::send(const wire::Request& request, std::span<const std::byte> tables, double work) {
    require_own_process();
    const size_t size = sizeof request + tables.size();
    reserve(descriptor_, size);
    require(connection_ != nullptr, "{}: the DSP was lost", device_name);
    map(descriptor_);
    map(acknowledgement_);

    std::memcpy(descriptor_.bytes.base, &request, sizeof request);
    std::ranges::copy(tables, descriptor_.bytes.base + sizeof request);
    ++traffic_.messages;
    traffic_.bytes += size;
    const Seconds limit = settings_.patience + Seconds(work / transport_->slowest_rate());
    use_connection([&] { connection_->send(descriptor_.bytes, size, acknowledgement_.bytes, limit); });
    return *reinterpret_cast<const wire::Reply*>(acknowledgement_.bytes.base);
}

void Session::connect() {
    const std::lock_guard lock(mutex_);
    ensure_connected();
}

void Session::ensure_connected() {
    if (connection_) return;
    process_ = getpid();
    reserve(descriptor_, page);
    reserve(acknowledgement_, page);
    use_connection([&] { connection_ = transport_->connect(settings_.patience); });
    wire::Request request = request_to(wire::Verb::start);
    request.threads = settings_.threads;
    const wire::Reply reply = send(request);
    use_connection([&] { require(reply.fault == Fault::ok, "{}", explain(reply, {})); });
    log(LogLevel::debug, "{}: started with {} threads", device_name, reply.subject);
}

void Session::load(const Draft& draft) {
    const std::lock_guard lock(mutex_);
    ensure_loaded(draft);
}

uint32_t Session::ensure_loaded(const Draft& draft) {
    if (const auto known = loaded_.find(&draft); known != loaded_.end()) return known->second.number;
    ensure_connected();

    Loaded loaded{++programs_sent_, {}};
    const auto constant_bytes = static_cast<uint32_t>(draft.constants.size() * sizeof(uint32_t));
    std::vector<wire::Buffer> buffers{{wire::own_constants, constant_bytes}};
    std::vector<wire::Tensor> tensors = draft.tensors;
    for (size_t id = 0; id < tensors.size(); ++id) {
        if (!draft.addresses[id]) continue;
        Region* const region = region_of(*draft.addresses[id]);
        require(region != nullptr, "{}: a buffer that the graph uses has been freed", device_name);
        const size_t index = std::ranges::find(loaded.regions, region) - loaded.regions.begin();
        if (index == loaded.regions.size()) {
            map(*region);
            loaded.regions.push_back(region);
            buffers.push_back({region->bytes.descriptor, static_cast<uint32_t>(region->bytes.size)});
        }
        tensors[id].buffer = 1 + index;
        tensors[id].offset = *draft.addresses[id] - reinterpret_cast<uintptr_t>(region->bytes.base);
    }

    wire::Request request = request_to(wire::Verb::load, loaded.number);
    std::vector<std::byte> tables;
    request.buffers = append(tables, buffers);
    request.tensors = append(tables, tensors);
    request.ops = append(tables, draft.ops);
    append(tables, draft.constants);
    request.constant_bytes = constant_bytes;
    check(send(request, tables), draft);
    return (loaded_[&draft] = std::move(loaded)).number;
}

void Session::run(const Draft& draft, uint32_t token, uint32_t position) {
    const std::lock_guard lock(mutex_);
    wire::Request request = request_to(wire::Verb::run, ensure_loaded(draft));
    request.token = token;
    request.position = position;
    check(send(request, {}, draft.work), draft);
}

void Session::unload(const Draft& draft) noexcept {
    const std::lock_guard lock(mutex_);
    forget(&draft);
}

void Session::forget(const Draft* draft) noexcept {
    const auto entry = loaded_.extract(draft);
    try {
        if (entry && getpid() == process_) send(request_to(wire::Verb::unload, entry.mapped().number));
    } catch (const Error& error) {
        log(LogLevel::warning, "{}", error.what());
    }
}

}  // namespace tenon::hexagon
