#include "backends/hexagon/dsp/kernels.h"
#include "ir/conditioning.h"

namespace tenon::hexagon::dsp {
namespace {

enum class Kind { rms, centered, length };

/// One row of the input and of the output, which may be the same memory.
class Rows {
public:
    Rows(const Call& call, uint32_t item)
        : x_(call.in[0]->row(call.out->row_index(item))),
          y_(call.out->row(call.out->row_index(item))),
          length_(call.in[0]->shape[0]) {}

    void add_up() {
        float total = sum();
        // A sum may overflow on its way to a result that does not.
        if (!(__builtin_fabsf(total) < infinity)) {
            prescale_ = 0x1p-32F;
            total = sum() * 0x1p32F;
        }
        y_[0] = total;
    }

    void normalize(Kind kind, float epsilon) {
        mean_ = mean_deviation(kind);
        float spread = measure_spread(kind, epsilon);
        if (!ir::is_well_conditioned(mean_, spread)) spread = measure_with_care(kind, epsilon);
        const float factor = 1 / spread;
        for (uint32_t i = 0; i < length_; ++i) y_[i] = deviation(i) * factor;
    }

private:
    float deviation(uint32_t i) const { return fma(x_[i], prescale_, -mean_) - rest_of_mean_; }

    float sum() const {
        CompensatedSum sum;
        for (uint32_t i = 0; i < length_; ++i) sum.add(deviation(i));
        return sum.total();
    }

    float mean_deviation(Kind kind) const { return kind == Kind::centered ? sum() / static_cast<float>(length_) : 0; }

    float measure_spread(Kind kind, float epsilon) const {
        CompensatedSum squares;
        for (uint32_t i = 0; i < length_; ++i) squares.add(deviation(i) * deviation(i));
        if (kind == Kind::length) return max(sqrt(squares.total()), epsilon * prescale_);
        return sqrt(squares.total() / static_cast<float>(length_) + epsilon * prescale_ * prescale_);
    }

    float measure_with_care(Kind kind, float epsilon) {
        float size = max(kind == Kind::length ? epsilon : sqrt(epsilon), 0x1p-120F);
        for (uint32_t i = 0; i < length_; ++i) size = max(size, __builtin_fabsf(x_[i]));
        prescale_ = 1 / __builtin_bit_cast(float, __builtin_bit_cast(uint32_t, min(size, 0x1p120F)) & 0x7f800000U);
        mean_ = 0;
        // The second round makes the mean of equal elements exact, and the third finds what a float cannot hold.
        for (int round = 0; round < 2; ++round) mean_ += mean_deviation(kind);
        rest_of_mean_ = mean_deviation(kind);
        const float spread = measure_spread(kind, epsilon);
        // Beside large elements a prescaled epsilon vanishes, yet it must still keep zero from being divided by.
        return spread == 0 && epsilon > 0 ? 1 : spread;
    }

    Floats x_;
    Floats y_;
    uint32_t length_;
    float prescale_ = 1;
    float mean_ = 0;
    float rest_of_mean_ = 0;
};

}  // namespace

bool norm(const Call& call, const Run& /*run*/, uint32_t item) {
    Rows(call, item).normalize(Kind::centered, call.parameters.epsilon);
    return true;
}

bool rms_norm(const Call& call, const Run& /*run*/, uint32_t item) {
    Rows(call, item).normalize(Kind::rms, call.parameters.epsilon);
    return true;
}

bool l2_norm(const Call& call, const Run& /*run*/, uint32_t item) {
    Rows(call, item).normalize(Kind::length, call.parameters.epsilon);
    return true;
}

bool sum_rows(const Call& call, const Run& /*run*/, uint32_t item) {
    Rows(call, item).add_up();
    return true;
}

}  // namespace tenon::hexagon::dsp
