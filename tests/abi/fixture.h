#pragma once

#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "ggml-cpp.h"
#include "ggml-cpu.h"
#include "tenon.h"

/// A client that recovers from errors, and keeps what is logged.
class ClientTest : public testing::Test {
protected:
    ClientTest() {
        tenon_set_error_handler([](const char* text, void* to) { *static_cast<std::string*>(to) += text; }, &raised_);
        ggml_log_set([](ggml_log_level, const char* text, void* to) { *static_cast<std::string*>(to) += text; },
                     &logged_);
    }

    ~ClientTest() override {
        EXPECT_EQ(raised_, "") << "an error that the test did not expect";
        tenon_set_error_handler(nullptr, nullptr);
        ggml_log_set(nullptr, nullptr);
    }

    /// Whether the error handler, or the log, has received this text since the last question.
    testing::AssertionResult raised(const char* part) { return contains(std::exchange(raised_, ""), part); }
    testing::AssertionResult logged(const char* part) { return contains(std::exchange(logged_, ""), part); }

    static testing::AssertionResult contains(const std::string& text, const char* part) {
        if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
        return testing::AssertionFailure() << '"' << text << "\" lacks \"" << part << '"';
    }

    /// A context that lasts for the test.
    ggml_context* context(size_t bytes = 1 << 20, bool no_alloc = false) {
        return contexts_.emplace_back(ggml_init({bytes, nullptr, no_alloc})).get();
    }
    ggml_context* no_alloc_context() { return context(1 << 20, true); }

    static ggml_tensor* floats(ggml_context* in, int64_t columns, int64_t rows = 1, const char* name = "") {
        return ggml_set_name(ggml_new_tensor_2d(in, GGML_TYPE_F32, columns, rows), name);
    }

    static void write(ggml_tensor* tensor, const std::vector<float>& values) {
        ggml_backend_tensor_set(tensor, values.data(), 0, values.size() * sizeof(float));
    }

    static std::vector<float> read(const ggml_tensor* tensor) {
        std::vector<float> values(ggml_nelements(tensor));
        ggml_backend_tensor_get(tensor, values.data(), 0, values.size() * sizeof(float));
        return values;
    }

private:
    std::string raised_;
    std::string logged_;
    std::vector<ggml_context_ptr> contexts_;
};
