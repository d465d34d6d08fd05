#include "base/file_clues.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/folders.h"

namespace tenon {
namespace {

/// What browsers and download managers add to a name until they have finished.
constexpr std::string_view unfinished_endings[] = {
    ".part",       ".partial",  ".crdownload", ".download",           ".opdownload",
    ".incomplete", ".filepart", ".aria2",      ".downloadInProgress", ".!qB",
};

bool is_unfinished(std::string_view name) {
    return std::ranges::any_of(unfinished_endings, [&](std::string_view ending) { return name.ends_with(ending); });
}

/// For a piece of a file that was cut at arbitrary bytes, the name of the whole; otherwise empty.
std::string name_of_whole(const std::string& name) {
    constexpr std::string_view extension = ".gguf";
    const size_t at = name.rfind(extension);
    if (at == std::string::npos) return {};
    const std::string_view rest = std::string_view(name).substr(at + extension.size());
    const auto is_made_of = [&](size_t from, const char* characters) {
        return rest.size() > from && rest.find_first_not_of(characters, from) == std::string_view::npos;
    };
    const bool is_piece = (rest.starts_with(".part") && is_made_of(5, "0123456789of")) || rest.starts_with("-split-") ||
                          rest.starts_with("-part-") || (rest.starts_with(".0") && is_made_of(2, "0123456789"));
    return is_piece ? name.substr(0, at + extension.size()) : std::string();
}

std::string clue_for(const std::string& path) {
    const std::string name = fs::path(path).filename();
    if (is_unfinished(name)) return "Its name is that of a download that has not finished.";
    const std::string whole = name_of_whole(name);
    std::vector<std::string> pieces;
    for (const std::string& other : names_in(fs::path(path).replace_filename("."))) {
        if (name_of_whole(other) == (whole.empty() ? name : whole) && !is_unfinished(other)) pieces.push_back(other);
        if (other.starts_with(name + ".") && is_unfinished(other)) {
            return format("{} lies beside it, so its download has not finished; let that finish first.", other);
        }
    }
    if (pieces.empty()) return {};
    return format("The file was cut into pieces; get them all and join them in order with `cat`. Here are {}.",
                  list_some(pieces));
}

[[noreturn]] void fail_on_broken_link(const std::string& path, const std::string& target) {
    const auto has = [&](const char* part) { return target.find(part) != std::string::npos; };
    const char* advice = "Restore that file, or download it again.";
    if (has("/annex/objects/")) advice = "Run `git annex get` on it.";
    if (has("/blobs/")) advice = "Download it again; to copy a model out of the hub's cache, use `cp -rL`.";
    fail("{}", with_clues(format("{} is a link to {}, which does not exist. {}", path, target, advice), target));
}

[[noreturn]] void fail_on_folder(const std::string& path) {
    std::vector<std::string> models = names_in(path);
    std::erase_if(models, [](const std::string& name) { return !name.ends_with(".gguf") || name.starts_with('.'); });
    fail("{} is a folder, not a file{}", path, models.empty() ? "" : ". Name a file in it: " + list_some(models));
}

}  // namespace

void require_readable_file(const std::string& path) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0 || access(path.c_str(), R_OK) != 0) {
        const int cause = errno;
        const std::optional<std::string> target = link_target(path);
        if (cause == ENOENT && target) fail_on_broken_link(path, *target);
        const std::string complaint = format("cannot open {}: {}", path, std::strerror(cause));
        require(cause != EACCES, "{}. Let user {} read it and enter its folders.", complaint, geteuid());
        fail("{}", with_clues(complaint, path));
    }
    if (S_ISDIR(status.st_mode)) fail_on_folder(path);
    require(!S_ISFIFO(status.st_mode), "{} is a pipe, not a regular file. Save its contents to a file first.", path);
    require(S_ISREG(status.st_mode), "{} is a device or socket, not a regular file", path);
}

std::string with_clues(std::string complaint, const std::string& path) {
    const std::string clue = clue_for(path);
    if (!clue.empty()) complaint += (complaint.ends_with('.') ? " " : ". ") + clue;
    return complaint;
}

std::string list_some(std::span<const std::string> names) {
    constexpr size_t most = 8;
    std::string listed;
    for (const std::string& name : names.first(std::min(names.size(), most))) {
        listed += (listed.empty() ? "" : ", ") + name;
    }
    return names.size() > most ? format("{} and {} more", listed, names.size() - most) : listed;
}

}  // namespace tenon
