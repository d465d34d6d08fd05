#include "exec/elf_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

namespace tenon::exec {

ElfFile::ElfFile(const char* path) {
    // Without O_NONBLOCK a named pipe would hang here.
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return;
    struct stat status {};
    if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode)) {
        void* const address = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
        if (address != MAP_FAILED) bytes_ = {static_cast<const char*>(address), static_cast<size_t>(status.st_size)};
    }
    close(descriptor);

    constexpr char native_class = sizeof(void*) == 8 ? ELFCLASS64 : ELFCLASS32;
    if (bytes_.size() >= sizeof *header_ && bytes_.starts_with(ELFMAG) && bytes_[EI_CLASS] == native_class) {
        header_ = reinterpret_cast<const ElfW(Ehdr)*>(bytes_.data());
    }
}

ElfFile::~ElfFile() {
    if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

template <class T>
std::span<const T> ElfFile::table(uint64_t offset, uint64_t count) const {
    if (offset % alignof(T) != 0 || offset > bytes_.size() || count > (bytes_.size() - offset) / sizeof(T)) return {};
    return {reinterpret_cast<const T*>(bytes_.data() + offset), static_cast<size_t>(count)};
}

std::span<const ElfW(Shdr)> ElfFile::sections() const {
    if (header_ == nullptr) return {};
    return table<ElfW(Shdr)>(header_->e_shoff, header_->e_shnum);
}

std::string_view ElfFile::contents(const ElfW(Shdr) & section) const {
    const std::span<const char> bytes = table<char>(section.sh_offset, section.sh_size);
    return {bytes.data(), bytes.size()};
}

std::string_view ElfFile::string_at(uint64_t section, uint64_t offset) const {
    if (section >= sections().size()) return {};
    std::string_view strings = contents(sections()[section]);
    strings.remove_prefix(std::min<uint64_t>(offset, strings.size()));
    return strings.substr(0, strings.find('\0'));
}

void ElfFile::release_pages() const {
    madvise(const_cast<char*>(bytes_.data()), bytes_.size(), MADV_DONTNEED);
}

bool ElfFile::is_fully_static() const {
    return header_ != nullptr && std::ranges::none_of(table<ElfW(Phdr)>(header_->e_phoff, header_->e_phnum),
                                                      [](const auto& segment) { return segment.p_type == PT_INTERP; });
}

std::byte* ElfFile::lay_out() const {
    if (header_ == nullptr) return nullptr;
    const auto segments = table<ElfW(Phdr)>(header_->e_phoff, header_->e_phnum);
    size_t size = 0;
    for (const auto& segment : segments) {
        if (segment.p_type == PT_LOAD) size = std::max<size_t>(size, segment.p_vaddr + segment.p_memsz);
    }
    void* const image = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (image == MAP_FAILED) return nullptr;
    auto* const start = static_cast<char*>(image);
    for (const auto& segment : segments) {
        if (segment.p_type == PT_LOAD)
            std::ranges::copy(table<char>(segment.p_offset, segment.p_filesz), start + segment.p_vaddr);
    }
    __builtin___clear_cache(start, start + size);
    return mprotect(image, size, PROT_READ | PROT_EXEC) == 0 ? static_cast<std::byte*>(image) : nullptr;
}

std::optional<uintptr_t> ElfFile::exported(std::string_view symbol) const {
    for (const ElfW(Shdr) & section : sections()) {
        if (section.sh_type != SHT_DYNSYM) continue;
        for (const auto& entry : table<ElfW(Sym)>(section.sh_offset, section.sh_size / sizeof(ElfW(Sym)))) {
            if (entry.st_shndx != SHN_UNDEF && string_at(section.sh_link, entry.st_name) == symbol) {
                return entry.st_value;
            }
        }
    }
    return std::nullopt;
}

std::string_view ElfFile::needed(std::string_view stem) const {
    return dynamic_string(DT_NEEDED, stem);
}

std::string_view ElfFile::search_path() const {
    const std::string_view newer = dynamic_string(DT_RUNPATH, "");
    return newer.empty() ? dynamic_string(DT_RPATH, "") : newer;
}

std::string_view ElfFile::dynamic_string(int64_t tag, std::string_view stem) const {
    for (const ElfW(Shdr) & section : sections()) {
        if (section.sh_type != SHT_DYNAMIC) continue;
        for (const auto& entry : table<ElfW(Dyn)>(section.sh_offset, section.sh_size / sizeof(ElfW(Dyn)))) {
            if (entry.d_tag != tag) continue;
            const std::string_view name = string_at(section.sh_link, entry.d_un.d_val);
            if (name.starts_with(stem)) return name;
        }
    }
    return {};
}

std::string_view ElfFile::constants() const {
    if (header_ == nullptr) return {};
    for (const ElfW(Shdr) & section : sections()) {
        if (string_at(header_->e_shstrndx, section.sh_name) == ".rodata") return contents(section);
    }
    return sections().empty() ? bytes_ : std::string_view();
}

}  // namespace tenon::exec
