#include "fuzz/harness.h"

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/log.h"
#include "models/library.h"

namespace tenon::fuzz {

namespace fs = std::filesystem;

void expect(bool condition, const char* what) {
    if (condition) return;
    // run.py closes stderr, on which the product speaks.
    std::printf("expected that %s\n", what);
    std::fflush(stdout);
    std::abort();
}

const std::string& scratch_folder() {
    static const struct Folder {
        std::string path = fs::temp_directory_path() / "tenon-fuzz-XXXXXX";

        Folder() { expect(mkdtemp(path.data()) != nullptr, "a temporary folder can be made"); }
        ~Folder() {
            std::error_code ignored;
            fs::remove_all(path, ignored);
        }
    } folder;
    return folder.path;
}

std::string put_file(std::string_view name, std::string_view bytes) {
    const fs::path path = fs::path(scratch_folder()) / name;
    if (name.find('/') != name.npos) fs::create_directories(path.parent_path());
    expect(!(std::ofstream(path, std::ios::binary) << bytes << std::flush).fail(), "a temporary file can be written");
    return path;
}

void put_files(std::string_view input, std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) {
        const std::string heading = tenon::format("\n@@@ {}\n", name);
        const size_t start = input.find(heading);
        if (start == input.npos) {
            fs::remove(fs::path(scratch_folder()) / name);
        } else {
            const std::string_view rest = input.substr(start + heading.size());
            put_file(name, rest.substr(0, rest.find("\n@@@ ")));
        }
    }
}

}  // namespace tenon::fuzz

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*arguments*/) {
    tenon::models::throw_library_errors();
    tenon::set_log_sink([](tenon::LogLevel, const std::string&) {});
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    tenon::fuzz::succeeds([&] { tenon::fuzz::attempt({reinterpret_cast<const char*>(data), size}); });
    return 0;
}
