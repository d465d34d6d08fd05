#include "backends/mpi/module/link.h"

#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <cstdio>
#include <numeric>
#include <thread>

#include "base/launcher.h"
#include "base/spin.h"

namespace tenon::mpi {
namespace {

using namespace std::chrono_literals;

int count_of(size_t bytes) {
    require(bytes <= INT_MAX, "{} bytes are more than one message can take. Use a smaller batch.", Grouped{bytes});
    return static_cast<int>(bytes);
}

// The analyser knows only MPI_Wait as the end of a request.
// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker)

bool has_completed(MPI_Request& request) {
    int done = 0;
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    return done != 0;
}

/// Begins to receive into `message`, if one has come.
bool begin_receiving(int from, Tag tag, Bytes& message, MPI_Request& request) {
    int found = 0;
    MPI_Message handle = MPI_MESSAGE_NULL;
    MPI_Status status;
    MPI_Improbe(from, static_cast<int>(tag), MPI_COMM_WORLD, &found, &handle, &status);
    if (found == 0) return false;
    int size = 0;
    MPI_Get_count(&status, MPI_BYTE, &size);
    message.resize(size);
    MPI_Imrecv(message.data(), size, MPI_BYTE, &handle, &request);
    return true;
}

}  // namespace

struct Link::Outgoing {
    Bytes message;
    MPI_Request request = MPI_REQUEST_NULL;
};

void Blocks::set(int rank, size_t offset, size_t size) {
    offsets[rank] = count_of(offset);
    sizes[rank] = count_of(size);
}

Link::Link() {
    int is_taken = 0;
    MPI_Initialized(&is_taken);
    require(is_taken == 0, "the program uses MPI itself. Set TENON_MPI=0.");
    int level = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
    require(level >= MPI_THREAD_SERIALIZED, "this MPI library cannot be called from several threads");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    // A library that cannot talk to its launcher makes each process a job of its own.
    require(size_ >= launcher::ranks(),
            "{} ranks were started, and MPI knows of {}: libmpi.so.40 does not belong to this launcher. "
            "Put the folder of the one that does in LD_LIBRARY_PATH.",
            launcher::ranks(), size_);

    Bytes host(HOST_NAME_MAX + 1);
    gethostname(reinterpret_cast<char*>(host.data()), HOST_NAME_MAX);
    for (const Bytes& name : all_gather(host)) hosts_.emplace_back(reinterpret_cast<const char*>(name.data()));
}

Link::~Link() = default;

std::string Link::name_of(int rank) const {
    return format("rank {} on {}", rank, hosts_[rank]);
}

template <class Poll>
void Link::wait_until(Poll is_done) {
    // The waits within a step are shorter than this. After it, sleep adds a hundredth to the wait at most.
    constexpr auto spinning = 5ms;
    constexpr std::chrono::nanoseconds longest_sleep = 5ms;
    const auto start = std::chrono::steady_clock::now();
    ++waiters_;
    for (Spin spin;; spin.wait()) {
        if (const std::lock_guard lock(mutex_); is_done()) break;
        const auto waited = std::chrono::steady_clock::now() - start;
        if (waited > spinning) std::this_thread::sleep_for(std::min(waited / 100, longest_sleep));
    }
    --waiters_;
}

void Link::forget_sent() {
    outgoing_.remove_if([](Outgoing& sent) { return has_completed(sent.request); });
}

void Link::send(int to, Tag tag, Bytes message) {
    const int size = count_of(message.size());
    const std::lock_guard lock(mutex_);
    Outgoing& sent = outgoing_.emplace_back(Outgoing{std::move(message)});
    MPI_Isend(sent.message.data(), size, MPI_BYTE, to, static_cast<int>(tag), MPI_COMM_WORLD, &sent.request);
    forget_sent();
}

bool Link::advance_sends() {
    const std::lock_guard lock(mutex_);
    forget_sent();
    return !outgoing_.empty();
}

Bytes Link::receive(int from, Tag tag) {
    Bytes message;
    MPI_Request request = MPI_REQUEST_NULL;
    wait_until([&] { return begin_receiving(from, tag, message, request); });
    wait_until([&] { return has_completed(request); });
    return message;
}

std::optional<Bytes> Link::try_receive(int from, Tag tag) {
    Bytes message;
    MPI_Request request = MPI_REQUEST_NULL;
    if (const std::lock_guard lock(mutex_); !begin_receiving(from, tag, message, request)) return {};
    wait_until([&] { return has_completed(request); });
    return message;
}

void Link::all_to_all(const std::byte* source, const Blocks& sent, std::byte* target, const Blocks& received) {
    // MPI refuses a null buffer, and two that are the same, even where they are not used.
    std::array<std::byte, 2> unused{};
    MPI_Request request = MPI_REQUEST_NULL;
    {
        const std::lock_guard lock(mutex_);
        MPI_Ialltoallv(source != nullptr ? source : unused.data(), sent.sizes.data(), sent.offsets.data(), MPI_BYTE,
                       target != nullptr ? target : &unused[1], received.sizes.data(), received.offsets.data(),
                       MPI_BYTE, MPI_COMM_WORLD, &request);
    }
    wait_until([&] { return has_completed(request); });
}

// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

std::vector<Bytes> Link::all_gather(const Bytes& own) {
    const auto gather = [&](const void* data, size_t size, const std::vector<uint64_t>& sizes, void* all) {
        Blocks sent(size_);
        Blocks received(size_);
        for (size_t rank = 0, offset = 0; rank < sizes.size(); offset += sizes[rank++]) {
            sent.set(static_cast<int>(rank), 0, size);
            received.set(static_cast<int>(rank), offset, sizes[rank]);
        }
        all_to_all(static_cast<const std::byte*>(data), sent, static_cast<std::byte*>(all), received);
    };
    const uint64_t size = own.size();
    std::vector<uint64_t> sizes(size_);
    gather(&size, sizeof size, std::vector<uint64_t>(size_, sizeof size), sizes.data());
    Bytes joined(std::reduce(sizes.begin(), sizes.end()));
    gather(own.data(), size, sizes, joined.data());

    std::vector<Bytes> all;
    for (const std::byte* next = joined.data(); const uint64_t length : sizes) {
        all.emplace_back(next, next + length);
        next += length;
    }
    return all;
}

void Link::leave() {
    wait_until([&] {
        forget_sent();
        return outgoing_.empty();
    });
    MPI_Finalize();
}

void Link::abort(int culprit, const std::string& cause) {
    // Not through the log, which many programs silence.
    std::fputs(format("tenon: {}: {}\n", name_of(culprit), cause).c_str(), stderr);
    std::fflush(nullptr);
    mutex_.lock();
    MPI_Abort(MPI_COMM_WORLD, 1);
    std::_Exit(1);
}

}  // namespace tenon::mpi
