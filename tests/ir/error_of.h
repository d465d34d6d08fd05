#pragma once

#include <string>

#include "base/error.h"

namespace tenon {

/// The message of the Error that `action` throws.
template <class Action>
std::string error_of(Action action) {
    try {
        action();
    } catch (const Error& error) {
        return error.what();
    }
    return "no error";
}

}  // namespace tenon
