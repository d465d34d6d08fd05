#pragma once

#include <stdexcept>

#include "base/format.h"

namespace tenon {

/// A failure with a message for the user: what was wrong, with the values, and what to do.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// An allocation that a device could not satisfy.
class OutOfMemory : public Error {
public:
    using Error::Error;
};

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Pattern<Args...> pattern, const Args&... args) {
    throw Error(format(pattern, args...));
}

/// The message is formatted only on failure, but its arguments are always evaluated: keep them cheap.
template <class... Args>
void require(bool condition, Pattern<Args...> pattern, const Args&... args) {
    if (!condition) [[unlikely]] {
        fail<Args...>(pattern, args...);
    }
}

}  // namespace tenon
