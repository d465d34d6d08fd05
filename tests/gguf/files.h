#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

#include "ggml-cpp.h"
#include "gguf.h"
#include "tenon.h"

/// Spells out a file field by field, without the writer under test.
struct Spelled {
    std::string bytes;

    static Spelled header(uint64_t tensors, uint64_t entries, uint32_t version = 3) {
        return Spelled{"GGUF"}.u32(version).u64(tensors).u64(entries);
    }

    Spelled& raw(std::string_view text) {
        bytes += text;
        return *this;
    }
    Spelled& u32(uint32_t value) { return raw({reinterpret_cast<const char*>(&value), sizeof value}); }
    Spelled& u64(uint64_t value) { return raw({reinterpret_cast<const char*>(&value), sizeof value}); }
    Spelled& text(std::string_view value) { return u64(value.size()).raw(value); }
    Spelled& key(std::string_view name, uint32_t type) { return text(name).u32(type); }
    Spelled& pad() { return raw(std::string(-bytes.size() % 32, '\0')); }

    Spelled& tensor(std::string_view name, const std::vector<int64_t>& shape, uint32_t type, uint64_t offset) {
        text(name).u32(shape.size());
        for (const int64_t size : shape) u64(size);
        return u32(type).u64(offset);
    }
};

/// Gives a test a file to work on, and keeps errors from aborting or printing.
class WithFile : public testing::Test {
protected:
    WithFile() {
        ggml_log_set([](ggml_log_level, const char* text, void* log) { *static_cast<std::string*>(log) += text; },
                     &logged);
        tenon_set_error_handler([](const char*, void*) {}, nullptr);
    }
    ~WithFile() override {
        std::remove(path.c_str());
        ggml_log_set(nullptr, nullptr);
        tenon_set_error_handler(nullptr, nullptr);
    }

    void save(std::string_view bytes) const {
        std::remove(path.c_str());
        FILE* file = std::fopen(path.c_str(), "wb");
        ASSERT_NE(file, nullptr);
        EXPECT_EQ(std::fwrite(bytes.data(), 1, bytes.size(), file), bytes.size());
        std::fclose(file);
    }

    gguf_context_ptr open(bool no_alloc) {
        ggml_context* context = nullptr;
        gguf_context_ptr gguf(gguf_init_from_file(path.c_str(), {no_alloc, &context}));
        tensors.reset(context);
        return gguf;
    }

    static testing::AssertionResult error_has(std::string_view part) {
        const std::string error = tenon_last_error();
        if (error.find(part) != std::string::npos) return testing::AssertionSuccess();
        return testing::AssertionFailure() << "\"" << part << "\" is not in: " << error;
    }

    const std::string path = testing::TempDir() + "модель 模型 " + std::to_string(getpid()) + ".gguf";
    std::string logged;
    ggml_context_ptr tensors;
};
