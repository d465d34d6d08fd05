#include "backends/mpi/module/rank_device.h"

#include <algorithm>
#include <chrono>
#include <climits>

#include "ir/ops.h"
#include "ir/serialize.h"

namespace tenon::mpi {
namespace {

class RankExecutable final : public device::Executable {
public:
    RankExecutable(Target target, const ir::Program& program, std::span<const ir::Op> ops, device::Addresses addresses)
        : target_(target) {
        const ir::Excerpt excerpt = ir::excerpt_of(program, ops);
        std::vector<Address> starts;
        starts.reserve(excerpt.sources.size());
        for (const auto& [buffer, offset] : excerpt.sources) starts.push_back(address_of(addresses[buffer]) + offset);
        const Bytes bytes = ir::serialize(excerpt.program);
        const auto lock = target.dispatcher.lock();
        number_ = target.dispatcher.next_program_number();
        target.dispatcher.tell(target.rank, Command::load, number_, target.device, bytes, starts);
    }

    ~RankExecutable() override {
        const auto lock = target_.dispatcher.lock();
        target_.dispatcher.tell(target_.rank, Command::unload, number_);
    }

    device::Outcome run(const device::RunOptions& options) override {
        if (options.should_stop && options.should_stop()) return device::Outcome::stopped;
        const auto lock = target_.dispatcher.lock();
        // The program chose its count for the machine that it runs on.
        target_.dispatcher.tell(target_.rank, Command::run, number_, target_.rank == 0 ? options.threads : INT_MAX);
        return device::Outcome::finished;
    }

private:
    Target target_;
    uint64_t number_;
};

class RankBackend final : public device::Backend {
public:
    explicit RankBackend(Target target) : target_(target) {}

    std::unique_ptr<device::Executable> load(const ir::Program& program, std::span<const ir::Op> ops,
                                             device::Addresses addresses) override {
        return std::make_unique<RankExecutable>(target_, program, ops, addresses);
    }

    void upload(std::byte* to, const std::byte* from, size_t bytes) override {
        target_.write(address_of(to), from, device::Selection::all(bytes));
    }
    void download(std::byte* to, const std::byte* from, size_t bytes) override {
        download_later(to, from, bytes);
        target_.wait();
    }
    void download_later(std::byte* to, const std::byte* from, size_t bytes) override {
        target_.read_later(to, address_of(from), bytes);
    }

    void copy_from_peer(std::byte* to, Backend& peer, const std::byte* from, size_t bytes) override {
        const auto lock = target_.dispatcher.lock();
        target_.dispatcher.copy(target_.rank, address_of(to), dynamic_cast<RankBackend&>(peer).target_.rank,
                                address_of(from), bytes);
    }

    bool exchange(const device::Collective& collective) override {
        std::vector<Party> parties;
        for (const device::Member& member : collective.members) {
            const auto* const backend = dynamic_cast<const RankBackend*>(member.backend);
            if (backend == nullptr) return false;
            parties.push_back({backend->target_.rank, backend->target_.device, address_of(member.input),
                               member.input_bytes, address_of(member.output)});
        }
        const auto lock = target_.dispatcher.lock();
        target_.dispatcher.exchange(collective.kind, collective.output_bytes, parties);
        return true;
    }

    void submit() override {
        const auto lock = target_.dispatcher.lock();
        target_.dispatcher.submit();
    }
    void wait(uint64_t /*event*/) override { target_.wait(); }

private:
    Target target_;
};

Bytes question_about(const ir::Program& program, ir::Step step) {
    ByteWriter writer;
    writer.put(ir::serialize(ir::excerpt_of(program, step).program));
    return std::move(writer.bytes);
}

}  // namespace

RankDevice::RankDevice(Target target, const Offer& offer, int threads, const Device* twin)
    : target_(target),
      memory_(target, offer),
      description_(format("{} on {}", offer.description, target.dispatcher.link().host_of(target.rank))),
      twin_(twin) {
    if (target.device == 0) description_ += format(", {} thread{}", threads, threads == 1 ? "" : "s");
}

template <class Answer>
Answer RankDevice::ask_once(Command command, const Bytes& question) const {
    const auto lock = target_.dispatcher.lock();
    // A server meets ever new shapes.
    constexpr size_t most_kept = 1 << 14;
    if (answers_.size() > most_kept) answers_.clear();
    Bytes& answer = answers_[{command, question}];
    if (answer.empty()) {
        Bytes& commands = target_.dispatcher.tell(target_.rank, command, target_.device).bytes;
        commands.insert(commands.end(), question.begin(), question.end());
        answer = target_.dispatcher.answer(target_.rank);
    }
    return ByteReader(answer).get<Answer>();
}

bool RankDevice::supports(const ir::Operation& operation, const ir::Inputs& inputs, const ir::Layout& output) const {
    if (operation.is<ir::HostCall>()) return false;
    if (twin_ != nullptr) return twin_->supports(operation, inputs, output);
    ByteWriter question;
    question.put(operation, output.type, output.shape, output.strides);
    for (const ir::Layout* input : inputs.layouts) {
        question.put(input != nullptr);
        if (input != nullptr) question.put(input->type, input->shape, input->strides);
    }
    return ask_once<bool>(Command::supports, question.bytes);
}

bool RankDevice::supports_fused(const ir::Program& program, ir::Step step) const {
    if (twin_ != nullptr) return twin_->supports_fused(program, step);
    return ask_once<bool>(Command::supports_fused, question_about(program, step));
}

int64_t RankDevice::scratch_bytes(const ir::Program& program, ir::Step step) const {
    if (twin_ != nullptr) return twin_->scratch_bytes(program, step);
    return ask_once<int64_t>(Command::scratch_bytes, question_about(program, step));
}

std::unique_ptr<device::Backend> RankDevice::open() const {
    return std::make_unique<RankBackend>(target_);
}

device::RankTraffic RankDevice::traffic() const {
    const auto lock = target_.dispatcher.lock();
    return target_.dispatcher.traffic(target_.rank);
}

std::optional<device::LinkSpeed> RankDevice::measure_link() const {
    if (target_.rank == 0) return {};
    const auto lock = target_.dispatcher.lock();
    const auto median_round_trip = [&](size_t size, int rounds) {
        std::vector<double> seconds;
        for (int round = 0; round < rounds; ++round) {
            target_.dispatcher.tell(target_.rank, Command::ping).put_blank(size);
            const auto start = std::chrono::steady_clock::now();
            target_.dispatcher.wait(target_.rank);
            seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
        }
        std::ranges::sort(seconds);
        return seconds[seconds.size() / 2];
    };
    constexpr size_t large = 4 << 20;
    const double latency = median_round_trip(0, 201) / 2;
    return device::LinkSpeed{latency, large / median_round_trip(large, 7)};
}

}  // namespace tenon::mpi
