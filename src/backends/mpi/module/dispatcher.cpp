#include "backends/mpi/module/dispatcher.h"

#include <utility>

#include "base/arithmetic.h"

namespace tenon::mpi {
namespace {

void hand_out(const Bytes& reply, const std::vector<Dispatcher::Receiver>& receivers) {
    ByteReader reader(reply);
    for (const Dispatcher::Receiver& receiver : receivers) receiver(reader.view());
}

}  // namespace

Bytes Dispatcher::answer(int rank) {
    require(!has_stopped_, "the job has ended");
    Bytes result;
    on_answer(rank, [&](std::span<const std::byte> bytes) { result.assign(bytes.begin(), bytes.end()); });
    wait(rank);
    return result;
}

void Dispatcher::copy(int to_rank, Address to, int from_rank, Address from, uint64_t size) {
    if (from_rank == 0 && !own_need_others_) {
        // They can go in the same message as the commands that use them.
        tell(0, Command::read, from, size);
        const Bytes bytes = answer(0);
        tell(to_rank, Command::write, to, bytes);
        return;
    }
    tell(from_rank, Command::send_tensor, from, size, to_rank);
    tell(to_rank, Command::receive_tensor, to, size, from_rank);
    ++queues_[to_rank].traffic.handovers;
    own_need_others_ |= to_rank == 0;
}

void Dispatcher::exchange(ir::Transfer kind, uint64_t size, const std::vector<Party>& parties) {
    for (int rank = 0; rank < link_.size(); ++rank) {
        tell(rank, Command::exchange, kind, size, parties);
        ++queues_[rank].traffic.collectives;
    }
    own_need_others_ = true;
}

void Dispatcher::submit() {
    // Enough for a pipeline to stay full.
    const size_t most_unanswered = link_.size() + 2;
    for (int rank = 1; rank < link_.size(); ++rank) {
        Queue& queue = queues_[rank];
        Bytes message = std::exchange(queue.commands.bytes, {});
        if (message.empty() || has_stopped_) continue;
        if (queue.unanswered.size() >= most_unanswered) take_reply(rank);
        ++queue.traffic.messages;
        queue.traffic.bytes += message.size();
        queue.unanswered.push_back(std::exchange(queue.receivers, {}));
        link_.send(rank, Tag::commands, std::move(message));
    }
    run_own();
}

void Dispatcher::submit_if_large(int rank) {
    // More than a batch's inputs, which should go in one message.
    constexpr size_t large = 32 << 20;
    if (queues_[rank].commands.bytes.size() < large) return;
    while (queues_[rank].unanswered.size() > 1) take_reply(rank);
    submit();
}

void Dispatcher::run_own() {
    own_need_others_ = false;
    const Bytes commands = std::exchange(queues_[0].commands.bytes, {});
    if (!commands.empty() && !has_stopped_) hand_out(own_.carry_out(commands), std::exchange(queues_[0].receivers, {}));
}

void Dispatcher::take_reply(int rank) {
    hand_out(link_.receive(rank, Tag::reply), queues_[rank].unanswered.front());
    queues_[rank].unanswered.pop_front();
}

void Dispatcher::wait(int rank) {
    if (rank == 0 && !own_need_others_) return run_own();
    if (!queues_[rank].commands.bytes.empty()) submit();
    while (!queues_[rank].unanswered.empty()) take_reply(rank);
}

Address Dispatcher::reserve_addresses(size_t size) {
    // The gap keeps the end of one allocation from being the start of the next.
    constexpr size_t gap = 1 << 16;
    constexpr Address end = Address{1} << 62;
    if (size > (end - next_address_) / 2) throw OutOfMemory(format("a rank cannot allocate {} bytes", Grouped{size}));
    return std::exchange(next_address_, next_address_ + round_up(size, gap) + gap);
}

bool Dispatcher::stop_ranks() {
    const std::unique_lock held(mutex_, std::try_to_lock);
    if (!held) return false;
    for (int rank = 0; rank < link_.size(); ++rank) wait(rank);
    for (int rank = 1; rank < link_.size(); ++rank) tell(rank, Command::stop);
    submit();
    for (int rank = 1; rank < link_.size(); ++rank) wait(rank);
    has_stopped_ = true;
    return true;
}

}  // namespace tenon::mpi
