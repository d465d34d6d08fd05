#include "failing_heap.h"

#include <atomic>
#include <cstdlib>
#include <new>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define TENON_SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define TENON_SANITIZED
#endif
#endif

namespace {

std::atomic<int64_t> successes_left = -1;
std::atomic<bool> failed = false;
std::atomic<int64_t> blocks = 0;

}  // namespace

namespace tenon::testing {

void FailingHeap::fail_after(int64_t count) {
    failed = false;
    successes_left = count;
}

bool FailingHeap::stop_failing() {
    successes_left = -1;
    return failed;
}

int64_t FailingHeap::living_blocks() {
    return blocks;
}

}  // namespace tenon::testing

#ifdef TENON_SANITIZED
const bool tenon::testing::FailingHeap::works = false;
#else
const bool tenon::testing::FailingHeap::works = true;

void* operator new(size_t bytes) {
    const bool fails = successes_left-- == 0;
    void* const block = fails ? nullptr : std::malloc(bytes != 0 ? bytes : 1);
    if (block == nullptr) {
        failed = true;
        throw std::bad_alloc();
    }
    ++blocks;
    return block;
}

void operator delete(void* block) noexcept {
    if (block != nullptr) --blocks;
    std::free(block);
}

void operator delete(void* block, size_t /*bytes*/) noexcept {
    operator delete(block);
}
#endif
