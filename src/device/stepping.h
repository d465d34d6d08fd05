#pragma once

#include "device/device.h"

// For devices that can run a language model a token at a time, with no more from the host than a token and a position.
namespace tenon::device {

/// A tensor that the device fills itself, before each step's ops.
struct Feed {
    enum class Kind {
        // Integers. Element i is this, plus i times `stride`.
        token,
        position,
        zero,
        /// In each row, 0 for the `window` cells that end with the position's own, and minus infinity for the rest.
        mask,
        /// Zeros at position 0. At other positions it keeps what the last step left.
        state,
    };

    Kind kind;
    ir::Tensor tensor;
    int64_t stride = 0;
    int64_t window = INT32_MAX;

    bool operator==(const Feed& other) const {
        return kind == other.kind && tensor == other.tensor && tensor.buffer == other.tensor.buffer &&
               tensor.offset == other.tensor.offset && stride == other.stride && window == other.window;
    }
};

/// A Program that lives on the device. It keeps the memory that it uses alive.
class Stepper {
public:
    virtual ~Stepper() = default;
    virtual void step(uint32_t token, uint32_t position) = 0;
};

/// What the host has sent to a device since the process began.
struct Traffic {
    uint64_t messages = 0;
    uint64_t bytes = 0;
    uint64_t buffers_registered = 0;
};

class SteppingBackend : public Backend {
public:
    virtual std::unique_ptr<Stepper> load_stepper(const ir::Program& program, std::span<const Feed> feeds,
                                                  Addresses addresses) = 0;
    virtual Traffic traffic() const = 0;
};

}  // namespace tenon::device
