#include "backends/mpi/module.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <deque>

#include "backends/mpi/module/rank_device.h"

namespace tenon::mpi {
namespace {

/// Never destroyed, because clients free their buffers from static destructors.
class Membership {
public:
    Membership(Link& link, const Devices& own)
        : link_(link),
          watchdog_(link),
          ranks_(take_inventory(link, own)),
          worker_(link, watchdog_, own, ranks_[link.rank()]),
          dispatcher_(link, worker_) {
        for (int rank = 0; link.rank() == 0 && rank < link.size(); ++rank) add_devices(rank, own);
    }

    const Job& job() const { return job_; }

    [[noreturn]] void serve() {
        while (!worker_.has_stopped()) link_.send(0, Tag::reply, worker_.carry_out(link_.receive(0, Tag::commands)));
        leave();
        // The program's own handlers are for the rank that ran it.
        std::fflush(nullptr);
        std::_Exit(0);
    }

    /// If the program ends in the middle of a step, it is the launcher that ends the others.
    void end_job() {
        if (getpid() == process_ && dispatcher_.stop_ranks()) leave();
    }

private:
    void add_devices(int rank, const Devices& own) {
        const std::vector<Offer>& offers = ranks_[rank].devices;
        const bool has_gpu = std::ranges::any_of(offers, &Offer::is_assigned);
        for (DeviceIndex index = 0; index < std::ssize(offers); ++index) {
            if (index != 0 && !offers[index].is_assigned) continue;
            const bool is_like_own = rank == 0 || (index == 0 && offers[0].kernels == ranks_[0].devices[0].kernels);
            const RankDevice& device = devices_.emplace_back(Target{dispatcher_, rank, index}, offers[index],
                                                             ranks_[rank].threads, is_like_own ? own[index] : nullptr);
            (index == 0 && has_gpu ? job_.spare_devices : job_.devices).push_back(&device);
        }
    }

    void leave() {
        watchdog_.stop();
        link_.leave();
    }

    pid_t process_ = getpid();
    Link& link_;
    Watchdog watchdog_;
    std::vector<Rank> ranks_;
    Worker worker_;
    Dispatcher dispatcher_;
    std::deque<RankDevice> devices_;
    Job job_;
};

Membership* membership = nullptr;

}  // namespace
}  // namespace tenon::mpi

const tenon::mpi::Job* tenon_mpi_join(const tenon::mpi::Devices* own) {
    using namespace tenon::mpi;
    static auto* const link = new Link;
    try {
        membership = new Membership(*link, *own);
        if (link->rank() != 0) membership->serve();
    } catch (const std::exception& error) {
        link->abort(link->rank(), error.what());
    }
    std::atexit([] { membership->end_job(); });
    return &membership->job();
}
