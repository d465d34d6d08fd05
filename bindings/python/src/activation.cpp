// A running process cannot be given an audit library, as `tenon exec` gives one. But the loader opens nothing for a
// name that is the soname of something already loaded, even if the name is a path. So each name of the package's ggml
// gets an alias: an empty library with that soname, which needs ours.

#include "activation.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <list>
#include <map>

#include "base/beside_library.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "exec/advice.h"
#include "exec/installation.h"
#include "exec/stand_in.h"

/// The linker's name for this module's own header.
extern "C" const ElfW(Ehdr) __ehdr_start;

namespace tenon::python {
namespace {

/// All of an alias but its strings, which follow.
struct AliasFile {
    ElfW(Ehdr) header;
    ElfW(Phdr) segments[3];
    ElfW(Dyn) dynamic[8];
    ElfW(Sym) no_symbol;
    /// One bucket and one chain, both empty.
    uint32_t hash_table[4];
};

std::string alias_file(const std::string& soname, const std::string& needed) {
    const std::string strings = '\0' + soname + '\0' + needed + '\0';
    const size_t size = sizeof(AliasFile) + strings.size();
    const auto segment = [](ElfW(Word) type, size_t offset, size_t bytes, size_t alignment) {
        ElfW(Phdr) made{};
        made.p_type = type;
        made.p_flags = PF_R | PF_W;
        made.p_offset = made.p_vaddr = offset;
        made.p_filesz = made.p_memsz = bytes;
        made.p_align = alignment;
        return made;
    };
    AliasFile file{__ehdr_start,
                   {segment(PT_LOAD, 0, size, sysconf(_SC_PAGESIZE)),
                    segment(PT_DYNAMIC, offsetof(AliasFile, dynamic), sizeof file.dynamic, alignof(ElfW(Dyn))),
                    // Without it, the loader would make the stacks executable.
                    segment(PT_GNU_STACK, 0, 0, 0)},
                   {{DT_SONAME, {1}},
                    {DT_NEEDED, {soname.size() + 2}},
                    {DT_STRTAB, {sizeof file}},
                    {DT_STRSZ, {strings.size()}},
                    {DT_SYMTAB, {offsetof(AliasFile, no_symbol)}},
                    {DT_SYMENT, {sizeof file.no_symbol}},
                    {DT_HASH, {offsetof(AliasFile, hash_table)}},
                    {DT_NULL, {0}}},
                   {},
                   {1, 1, 0, 0}};
    file.header.e_phoff = offsetof(AliasFile, segments);
    file.header.e_phnum = std::size(file.segments);
    file.header.e_entry = file.header.e_shoff = file.header.e_shnum = file.header.e_shstrndx = 0;
    return std::string(reinterpret_cast<const char*>(&file), sizeof file) + strings;
}

void* load(const std::string& path) {
    void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) fail("cannot load {}: {}", path, dlerror());
    return library;
}

struct StandIn {
    releases::Client client;
    std::string path;
    void* library;

    template <class Value>
    Value& exported(const char* symbol) const {
        return *static_cast<Value*>(dlsym(library, symbol));
    }
};

/// The GIL guards it.
class StandIns {
public:
    const StandIn& for_base(const std::string& base, const std::string& package) {
        if (const auto known = by_base_.find(base); known != by_base_.end()) return *known->second;
        exec::Path refusal;
        const std::optional<releases::Client> client = exec::identify_client(base.c_str(), package.c_str(), refusal);
        if (!client) throw Error(refusal.data());
        const auto same = std::ranges::find(all_, *client, &StandIn::client);
        return *(by_base_[base] = same != all_.end() ? &*same : &add(*client));
    }

    void alias(const std::string& name, const StandIn& stand_in, const std::string& package) {
        if (const auto known = by_name_.find(name); known != by_name_.end() && known->second == &stand_in) return;
        require(dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD) == nullptr,
                "{} cannot be put on Tenon, since another ggml is already loaded as {}. Run Python under tenon exec",
                package, name);
        // The descriptor stays open, since the loader would take another with its number for the same file.
        const int file = memfd_create("tenon-alias", MFD_CLOEXEC);
        if (file < 0) fail_on_file("create an alias of", name);
        write_all(file, alias_file(name, stand_in.path), name);
        load(tenon::format("/proc/self/fd/{}", file));
        by_name_[name] = &stand_in;
    }

private:
    const StandIn& add(const releases::Client& client) {
        const std::string original = beside_library(exec::stand_in_name);
        const std::string path = all_.empty() ? original : exec::copy_in_memory(original.c_str()).data();
        if (path.empty()) fail_on_file("copy", original);
        const StandIn& added = all_.emplace_back(StandIn{client, path, load(path)});
        added.exported<releases::Client>(releases::client_symbol) = client;
        return added;
    }

    std::list<StandIn> all_;
    std::map<std::string, const StandIn*> by_base_;
    std::map<std::string, const StandIn*> by_name_;
};

}  // namespace

bool stand_in_for(const std::string& package, const std::vector<std::string>& libraries) {
    static auto* const stand_ins = new StandIns;
    bool found = false;
    for (const std::string& library : libraries) {
        if (!exec::is_ggml_library(library)) {
            require(!exec::has_ggml_inside(exec::ElfFile(library.c_str())),
                    "{} has ggml linked in statically, so Tenon cannot replace it. {}", library,
                    exec::advice_for(library).with_shared_ggml);
            continue;
        }
        const releases::PluginKind* const plugin = releases::plugin_kind_of(library);
        if (plugin != nullptr && !plugin->is_stood_in_for) continue;
        const std::string base = exec::base_library_beside(library.c_str()).data();
        if (base.empty()) throw Error(exec::release_refusal(library.c_str(), std::nullopt, package.c_str()).data());
        const StandIn& stand_in = stand_ins->for_base(base, package);
        found = true;
        // Our library opens a plug-in by its path, which must therefore lead to the real one.
        if (plugin == nullptr) {
            exec::note_plugins(stand_in.exported<releases::Installation>(releases::installation_symbol),
                               library.c_str());
            stand_ins->alias(library, stand_in, package);
        }
        stand_ins->alias(std::string(exec::name_of(library)), stand_in, package);
    }
    return found;
}

}  // namespace tenon::python
