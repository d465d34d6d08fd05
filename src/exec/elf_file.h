#pragma once

#include <link.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace tenon::exec {

/// A program or library, read without being loaded. A file that is unreadable, damaged or for another word size
/// seems empty. Nothing here allocates, so it is safe between fork and exec.
class ElfFile {
public:
    explicit ElfFile(const char* path);
    ElfFile(const ElfFile&) = delete;
    ElfFile& operator=(const ElfFile&) = delete;
    ~ElfFile();

    /// Whether it is a program that starts without the dynamic loader.
    bool is_fully_static() const;

    /// Where an exported symbol lies, relative to the address at which the file is loaded.
    std::optional<uintptr_t> exported(std::string_view symbol) const;

    /// The first of the libraries that it needs whose name starts like this. Empty if there is none.
    std::string_view needed(std::string_view stem) const;

    /// Its RUNPATH or RPATH: folders with colons between.
    std::string_view search_path() const;

    /// The constants, among them string literals.
    std::string_view constants() const;

    /// Takes what has been read out of the process's resident memory. It can be read again.
    void release_pages() const;

    /// Lays its segments out in memory as the loader would, but links nothing. Returns the address that symbols are
    /// relative to, or null. The memory is never given back.
    std::byte* lay_out() const;

private:
    template <class T>
    std::span<const T> table(uint64_t offset, uint64_t count) const;
    std::span<const ElfW(Shdr)> sections() const;
    std::string_view contents(const ElfW(Shdr) & section) const;
    /// The first of the dynamic section's strings with that tag which starts like this.
    std::string_view dynamic_string(int64_t tag, std::string_view stem) const;
    std::string_view string_at(uint64_t section, uint64_t offset) const;

    std::string_view bytes_;
    const ElfW(Ehdr) * header_ = nullptr;
};

}  // namespace tenon::exec
