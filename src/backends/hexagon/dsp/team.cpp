#include "backends/hexagon/dsp/team.h"

#include "backends/hexagon/dsp/functions.h"
#include "backends/hexagon/dsp/hvx.h"
#include "backends/hexagon/dsp/qurt.h"

namespace tenon::hexagon::dsp {
namespace {

constexpr uint32_t stack_bytes = 64 << 10;
constexpr int spins_before_sleep = 2000;

uint32_t read(const uint32_t& word) {
    return __atomic_load_n(&word, __ATOMIC_SEQ_CST);
}

uint32_t add(uint32_t& word, int32_t amount) {
    return __atomic_add_fetch(&word, amount, __ATOMIC_SEQ_CST);
}

void sleep_while(uint32_t& word, uint32_t value) {
    while (read(word) == value) qurt_futex_wait(&word, static_cast<int>(value));
}

}  // namespace

void Barrier::meet(uint32_t threads) {
    const uint32_t round = read(round_);
    if (add(arrived_, 1) == threads) {
        add(arrived_, -static_cast<int32_t>(threads));
        add(round_, 1);
        if (read(sleepers_) != 0) qurt_futex_wake(&round_, static_cast<int>(threads));
        return;
    }
    for (int spin = 0; spin < spins_before_sleep; ++spin) {
        if (read(round_) != round) return;
    }
    add(sleepers_, 1);
    sleep_while(round_, round);
    add(sleepers_, -1);
}

void Team::start(uint32_t threads) {
    if (threads == 0) threads = qurt_hvx_get_units() >> 8 & 0xff;
    for (; size_ < min(threads, most_threads); ++size_) {
        Member& member = members_[size_];
        member = {this, 0, memalign(vector_bytes, stack_bytes)};
        if (member.stack == nullptr) return;
        QurtThreadAttributes attributes{"tenon", 0, 0, 0, 0, 0xff, 0xfffe, stack_bytes, member.stack, 0};
        attributes.priority = qurt_thread_get_priority(qurt_thread_get_id());
        if (qurt_thread_create(&member.thread, &attributes, work, &member) != 0) return free(member.stack);
    }
}

void Team::stop() {
    announce(nullptr, nullptr);
    for (uint32_t i = 0; i < size_; ++i) {
        int status = 0;
        qurt_thread_join(members_[i].thread, &status);
        free(members_[i].stack);
    }
}

void Team::run(Job job, void* context) {
    still_working_ = size_;
    announce(job, context);
    while (const uint32_t working = read(still_working_)) sleep_while(still_working_, working);
}

void Team::announce(Job job, void* context) {
    job_ = job;
    context_ = context;
    add(jobs_announced_, 1);
    qurt_futex_wake(&jobs_announced_, most_threads);
}

void Team::work(void* member) {
    Team& team = *static_cast<Member*>(member)->team;
    for (uint32_t jobs_done = 0;; ++jobs_done) {
        sleep_while(team.jobs_announced_, jobs_done);
        if (team.job_ == nullptr) return qurt_thread_exit(0);
        team.job_(team.context_, team, static_cast<Member*>(member) - team.members_);
        if (add(team.still_working_, -1) == 0) qurt_futex_wake(&team.still_working_, 1);
    }
}

}  // namespace tenon::hexagon::dsp
