#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/atomic_file.h"
#include "base/error.h"
#include "models/hub/text_file.h"

namespace tenon::models {
namespace {

using namespace std::string_view_literals;

class Files : public testing::Test {
protected:
    Files() { require(mkdtemp(folder_.data()) != nullptr, "cannot make {}", folder_); }
    ~Files() override { std::filesystem::remove_all(folder_); }

    std::string path(const char* name = "file") const { return folder_ + "/" + name; }
    auto count() const { return std::distance(std::filesystem::directory_iterator(folder_), {}); }

    std::string saved(std::string_view bytes, const char* name = "file") const {
        AtomicFile file(path(name));
        file.write(bytes);
        file.commit();
        return path(name);
    }

    static std::string error_of(const auto& action) {
        try {
            action();
        } catch (const Error& error) {
            return error.what();
        }
        return "no error";
    }

private:
    std::string folder_ = testing::TempDir() + "tenon-XXXXXX";
};

TEST_F(Files, AnAbandonedOutputLeavesTheOldFileAndNothingElse) {
    saved("old");
    AtomicFile(path()).write("new");
    EXPECT_EQ(read_file(path()), "old");
    EXPECT_EQ(count(), 1);
}

TEST_F(Files, AKilledWriterLeavesTheOldFile) {
    saved("old");
    const auto die_writing = [&] {
        AtomicFile file(path());
        file.write("new");
        std::raise(SIGKILL);
    };
    EXPECT_EXIT(die_writing(), testing::KilledBySignal(SIGKILL), "");
    EXPECT_EQ(read_file(path()), "old");
}

TEST_F(Files, ATemporaryFileIsRemovedOnlyOnceItsWriterHasGone) {
    const std::string others = saved("", ".tenon-notes.tmp");
    const std::string temporary = path(".tenon-0123456789abcdef.tmp");
    Descriptor writer(open(temporary.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
    ASSERT_EQ(flock(writer.get(), LOCK_EX), 0);
    saved("new");
    EXPECT_TRUE(std::filesystem::exists(temporary));
    writer = Descriptor();
    saved("newer");
    EXPECT_FALSE(std::filesystem::exists(temporary));
    EXPECT_TRUE(std::filesystem::exists(others));
}

TEST_F(Files, AnOpenDescriptorIsWrittenForItsHolder) {
    const Descriptor held(open(saved("longer and older").c_str(), O_RDONLY | O_CLOEXEC));
    AtomicFile file(tenon::format("/dev/fd/{}", held.get()));
    file.write("new");
    file.commit();
    EXPECT_TRUE(held.is_at(path()));
    EXPECT_EQ(read_file(path()), "new");
}

TEST_F(Files, ReplacingKeepsLinksAndPermissions) {
    chmod(saved("old").c_str(), 0600);
    std::filesystem::create_symlink("file", path("link"));
    saved("new", "link");
    EXPECT_EQ(read_file(path()), "new");
    EXPECT_TRUE(std::filesystem::is_symlink(path("link")));
    EXPECT_EQ(std::filesystem::status(path()).permissions(), std::filesystem::perms{0600});
    EXPECT_EQ(count(), 2);
}

TEST_F(Files, OutputErrorsNameThePathAndTheCause) {
    EXPECT_EQ(error_of([&] { saved("x", "absent/file"); }),
              "cannot write " + path("absent/file") + ": No such file or directory");
    EXPECT_EQ(error_of([&] { saved("x", ""); }), "cannot write " + path("") + ": Is a directory");
    EXPECT_EQ(error_of([] { AtomicFile("/dev/full").write("x"); }), "cannot write /dev/full: No space left on device");
}

TEST_F(Files, TextIsDecodedToUtf8) {
    const std::pair<std::string_view, std::string_view> cases[] = {
        {"\xEF\xBB\xBFhi\r\n", "hi\r\n"},
        {"\xFF\xFEh\0\x3D\xD8\0\xDE"sv, "h\U0001F600"},
        {"\xFE\xFF\0h\x4F\x60"sv, "h\u4F60"},
        {"\xFF\xFE\0\0h\0\0\0"sv, "h"},
        {"caf\xE9", "caf\xE9"},
        {"", ""},
    };
    for (const auto& [bytes, text] : cases) EXPECT_EQ(read_text_file(saved(bytes)), text);
    EXPECT_EQ(read_text_file(saved("a\r\nb\rc\n\r"), LineEnds::to_newline), "a\nb\nc\n\n");
}

TEST_F(Files, JsonMayHoldPythonsNumbers) {
    const auto value = read_json_file(saved(R"({"a": -Infinity, "b": "\"NaN", "c": [NaN, -1]})"));
    EXPECT_EQ(value.dump(), R"({"a":"-Infinity","b":"\"NaN","c":["NaN",-1]})");
}

TEST_F(Files, JsonErrorsNameTheFileAndTheCause) {
    const std::pair<std::string, const char*> cases[] = {
        {" \n", "is empty"},
        {"{\n\"a\": 1,\n}", "line 3"},
        {"[1]", "not an object"},
        {std::string(100000, '['), "nested"},
        {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
        {"\xFF\xFE{", "not valid UTF-16 at byte 2"},
        {std::string("{\0}\0"sv), "UTF-16 without a byte-order mark"},
        {R"({"a": "b)", "cut short"},
    };
    for (const auto& entry : cases) {
        const std::string message = error_of([&] { read_json_file(saved(entry.first)); });
        EXPECT_TRUE(message.starts_with(path()) && message.find(entry.second) != std::string::npos) << message;
    }
}

}  // namespace
}  // namespace tenon::models
