#pragma once

#include <gtest/gtest.h>

#include "support/trial.h"

namespace tenon::testing {

/// Those that every GPU must have.
inline constexpr Type weight_types[] = {Type::f32,  Type::f16,   Type::bf16,   Type::q4_0,  Type::q4_1, Type::q5_0,
                                        Type::q5_1, Type::q8_0,  Type::q2_k,   Type::q3_k,  Type::q4_k, Type::q5_k,
                                        Type::q6_k, Type::mxfp4, Type::iq4_nl, Type::iq4_xs};

struct DeviceUnderTest {
    /// Null skips the tests.
    const device::Device* (*find)();
    /// How many random trials each kind of op gets.
    int trials = 4;
    /// Trials with more multiply-adds than this are passed over, for the sake of emulated devices. From a billion on,
    /// products and attention of a real model's size are tried too.
    int64_t most_work = 1'000'000;
    /// Limits on relative_error: for products and attention, which may round their operands, and for all else.
    double product_tolerance = 5e-4;
    double tolerance = 1e-7;
    /// Whether it must have every quantised type, and the ops of speech, vision, Mamba and sparse attention.
    bool is_complete = false;
};

/// Compares a device with the reference back end, on the ops and fusions of language models. A test program links
/// tenon_device_suite, and says:
///
///     INSTANTIATE_TEST_SUITE_P(Name, DeviceSuite, ::testing::Values(DeviceUnderTest{find_device}));
class DeviceSuite : public ::testing::TestWithParam<DeviceUnderTest> {
protected:
    void SetUp() override {
        device_ = GetParam().find();
        if (device_ == nullptr) GTEST_SKIP() << "there is no such device";
    }

    /// Whether a device may leave some of a case's trials to the CPU, because they go beyond what models use.
    enum class Support { required, optional };
    void check(const std::function<void(Trial&)>& build, Support support = Support::required);
    /// One trial, unfused and fused.
    void check_once(const std::function<void(Trial&)>& build, double tolerance);

    const device::Device* device_ = nullptr;
    uint32_t next_seed_ = 0;
};

}  // namespace tenon::testing
