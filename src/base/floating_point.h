#pragma once

#include <cfenv>

namespace tenon {

/// Rounds to nearest and keeps subnormals in its scope, as do threads started there.
class DefaultFloatingPoint {
public:
    DefaultFloatingPoint() {
        std::fegetenv(&before_);
        std::fesetenv(FE_DFL_ENV);
    }
    ~DefaultFloatingPoint() { std::fesetenv(&before_); }

private:
    std::fenv_t before_{};
};

}  // namespace tenon
