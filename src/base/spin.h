#pragma once

#include <thread>

namespace tenon {

/// Paces a busy wait. After some microseconds it yields, in case the awaited thread needs this CPU.
class Spin {
public:
    void wait() {
        if (++rounds_ > rounds_before_yield) {
            std::this_thread::yield();
            return;
        }
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        __asm__ volatile("yield");
#endif
    }

private:
    static constexpr long rounds_before_yield = 512;
    long rounds_ = 0;
};

}  // namespace tenon
