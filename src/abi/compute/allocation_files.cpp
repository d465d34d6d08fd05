// Allocations as CSV files.

#include "abi/compute/allocation_files.h"

#include <cstdlib>
#include <cstring>
#include <mutex>
#include <unordered_map>

#include "abi/boundary.h"
#include "abi/compute/allocations.h"
#include "abi/tensor.h"
#include "base/atomic_file.h"
#include "base/error.h"
#include "base/folders.h"
#include "base/log.h"
#include "ggml-alloc.h"

namespace tenon::abi {
namespace {

std::string id_of(const void* pointer) {
    return pointer != nullptr ? format("{}", pointer) : "(nil)";
}

/// Spreadsheets take some first characters to begin a formula, and an apostrophe to mean text.
std::string as_field(std::string_view text) {
    const bool could_be_formula =
        !text.empty() && std::string_view("=+-@\t\r'").find(text[0]) != std::string_view::npos;
    std::string field = (could_be_formula ? "'" : "") + std::string(text);
    if (field.find_first_of(",;\"\t\r\n") == std::string::npos) return field;
    std::string quoted = "\"";
    for (const char character : field) quoted.append(character == '"' ? 2 : 1, character);
    return quoted + '"';
}

std::string to_csv(std::span<const Allocation> rows) {
    std::string text =
        "tensor_id,tensor_view_src_id,tensor_view_offs,tensor_name,buffer_id,buffer_name,offset,size,"
        "op,type,shape,first_use,last_use,storage,scratch_offset,scratch_size\n";
    for (const Allocation& row : rows) {
        const ggml_tensor& tensor = *row.tensor;
        text += format("{},{},{},{},{},{},{},{},", id_of(&tensor), id_of(tensor.view_src), tensor.view_offs,
                       as_field(name_of(tensor)), id_of(row.buffer),
                       as_field(row.buffer != nullptr ? row.buffer->buft->name : ""), row.offset, ggml_nbytes(&tensor));
        text += format("{},{},{}x{}x{}x{},{},{},{}\n", ggml_op_desc(&tensor), ggml_type_name(tensor.type), tensor.ne[0],
                       tensor.ne[1], tensor.ne[2], tensor.ne[3],
                       row.use ? format("{},{}", row.use->first, row.use->last) : ",", row.storage,
                       row.scratch ? format("{},{}", row.scratch->offset, row.scratch->size) : ",");
    }
    return text;
}

bool write_new_file(const std::string& path, const std::string& text) {
    if (access(path.c_str(), F_OK) == 0 || link_target(path)) return false;
    AtomicFile file(path);
    file.write(text);
    return file.commit_if_new();
}

/// Leaves out addresses, and where in a cache a view begins, which differ between graphs that have one plan.
size_t fingerprint(std::span<const Allocation> rows) {
    std::string text;
    for (const Allocation& row : rows) {
        const bool is_planned = std::string_view(row.storage) != "client";
        text += format("{} {} {} {};", static_cast<int>(row.tensor->op), ggml_nbytes(row.tensor), row.storage,
                       is_planned ? row.offset : 0);
    }
    return std::hash<std::string>{}(text);
}

}  // namespace

const char* map_folder() {
    const char* const folder = std::getenv("TENON_MAP");
    return folder != nullptr && *folder != '\0' ? folder : nullptr;
}

int write_numbered_file(const char* stem, int number, const char* ending, const std::string& text) {
    while (!write_new_file(format("{}/{}{}.{}", map_folder(), stem, number, ending), text)) ++number;
    return number;
}

std::optional<int> map_if_asked(const ggml_cgraph& graph, const PlannedGraph& plan, const Arenas& arenas) {
    if (map_folder() == nullptr) return std::nullopt;
    struct Written {
        std::mutex mutex;
        std::unordered_map<size_t, std::optional<int>> numbers;
        int next_number = 0;
    };
    static auto* const written = new Written;

    const std::vector<Allocation> rows = list_allocations(graph, plan, arenas);
    const std::lock_guard lock(written->mutex);
    const auto [entry, is_new] = written->numbers.try_emplace(fingerprint(rows));
    if (!is_new) return entry->second;
    try {
        entry->second = write_numbered_file("allocs", written->next_number, "csv", to_csv(rows));
        written->next_number = *entry->second + 1;
    } catch (const Error& error) {
        log(LogLevel::warning, "TENON_MAP: {}", error.what());
    }
    return entry->second;
}

}  // namespace tenon::abi

void ggml_gallocr_export_allocs(const char* filename, ggml_cgraph* graph) {
    using namespace tenon::abi;
    guard_reporting(false, [&] {
        const std::string path = &deref(filename, "the file name");
        const std::string text = to_csv(list_allocations(deref(graph, "the graph")));
        tenon::AtomicFile file(path, tenon::AtomicFile::IfIrreplaceable::overwrite);
        file.write(text);
        file.commit();
        return true;
    });
}
