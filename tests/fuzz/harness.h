#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "base/error.h"

namespace tenon::fuzz {

/// Each fuzzer defines this. An Error is a refusal, which is right. Any other exception is a finding, as is a crash, a
/// sanitizer's report, a leak, or too much time or memory.
void attempt(std::string_view input);

/// Makes a finding of a wrong result.
void expect(bool condition, const char* what);

/// For going on after a refusal.
template <class Step>
bool succeeds(const Step& step) {
    try {
        step();
        return true;
    } catch (const Error&) {
        return false;
    }
}

/// This process's own.
const std::string& scratch_folder();

/// Writes a file in the scratch folder, and returns its path.
std::string put_file(std::string_view name, std::string_view bytes);

/// Makes the scratch folder hold just the files in `input`, each of which starts with a line "@@@ NAME". Only those
/// with one of the names are written.
void put_files(std::string_view input, std::initializer_list<std::string_view> names);

}  // namespace tenon::fuzz
