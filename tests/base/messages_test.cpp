#include <gtest/gtest.h>

#include "base/error.h"
#include "base/mapped_file.h"

namespace tenon {
namespace {

std::string error_opening(const std::string& path) {
    try {
        const MappedFile file(path);
    } catch (const Error& error) {
        return error.what();
    }
    return "";
}

TEST(Format, GroupsDigitsInThrees) {
    EXPECT_EQ(format("{} {} {} {}", Grouped{0}, Grouped{999}, Grouped{1000}, Grouped{52428800}),
              "0 999 1,000 52,428,800");
}

TEST(MappedFile, SaysWhyAPathCannotBeMapped) {
    EXPECT_EQ(error_opening("/no/such/model.gguf"), "cannot open /no/such/model.gguf: No such file or directory");
    EXPECT_EQ(error_opening("/"), "/ is a folder, not a file");
    EXPECT_EQ(error_opening("/dev/null"), "/dev/null is not a regular file");
}

}  // namespace
}  // namespace tenon
