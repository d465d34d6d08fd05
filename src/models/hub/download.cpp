#include "models/hub/download.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/statvfs.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <thread>
#include <vector>

#include "base/log.h"
#include "models/hub/digest.h"

namespace tenon::models {
namespace {

using namespace std::chrono_literals;
using Outlook = NetworkError::Outlook;

class Transfer {
public:
    Transfer(const Download& job, HttpClient& http, const LocateOptions& options)
        : job_(job), http_(http), options_(options) {
        create_folders(fs::path(partial_path_).parent_path());
        partial_ = Descriptor(open(partial_path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
        if (!partial_) fail_on_file("write", partial_path_);
        done_ = lseek(partial_.get(), 0, SEEK_END);
        if (done_ > job.file.size) start_over();
    }

    ~Transfer() {
        if (done_ == 0) unlink(partial_path_.c_str());
    }

    void run() {
        require_room();
        // What an earlier run left may be the damaged part, so one mismatch is forgiven.
        for (bool second_try = false;; second_try = true) {
            http_.with_retries([&] { fetch_rest(); }, [&] { return done_; });
            const std::string actual = hash_on_disk();
            if (actual == job_.file.hash()) break;
            start_over();
            require(!second_try, "{} arrived damaged twice: its hash is {}, and the hub lists {}", what_, actual,
                    job_.file.hash());
        }
        if (fsync(partial_.get()) != 0 && errno != EINVAL) fail_on_file("write", partial_path_);
        if (std::rename(partial_path_.c_str(), job_.destination.c_str()) != 0) fail_on_file("write", job_.destination);
        if (options_.progress) options_.progress({job_.name, done_, done_});
    }

private:
    void require_room() const {
        struct statvfs disk {};
        if (fstatvfs(partial_.get(), &disk) != 0 || disk.f_blocks == 0) return;
        const uint64_t room = uint64_t{geteuid() == 0 ? disk.f_bfree : disk.f_bavail} * disk.f_frsize;
        const uint64_t needed = job_.file.size - done_;
        require(needed <= room,
                "{} needs {} bytes, and {} has only {} free. Make room, or set HF_HOME to another disk.", what_,
                Grouped{needed}, fs::path(partial_path_).parent_path().string(), Grouped{room});
    }

    void start_over() {
        if (ftruncate(partial_.get(), 0) != 0 || lseek(partial_.get(), 0, SEEK_SET) != 0) {
            fail_on_file("write", partial_path_);
        }
        done_ = 0;
    }

    void fetch_rest() {
        if (done_ == job_.file.size) return;
        bool begun = false;
        const auto receive = [&](const Response& response, std::string_view bytes) {
            if (!std::exchange(begun, true)) begin(response);
            append(bytes);
        };
        const Response response =
            http_.fetch({.url = job_.url, .timeout = job_.timeout, .first_byte = done_, .receive = receive});
        if (response.status == 416 && done_ > 0) reject_range();
        if (!response.ok()) http_.fail_with_status(response, what_);
        if (done_ < job_.file.size) {
            throw NetworkError(
                format("{} ended after {} of {} bytes", job_.name, Grouped{done_}, Grouped{job_.file.size}),
                Outlook::passing);
        }
    }

    [[noreturn]] void reject_range() {
        start_over();
        throw NetworkError(format("the server did not send the part of {} that was asked for", job_.name),
                           Outlook::passing);
    }

    void begin(const Response& response) {
        if (response.status == 206) {
            if (!response.header("content-range").starts_with(format("bytes {}-", done_))) reject_range();
            return;
        }
        // This is the whole file, from a server that does not resume, or it is something else, such as a login page.
        const uint64_t length = response.content_length().value_or(job_.file.size);
        if (length != job_.file.size) {
            throw NetworkError(format("the server offers {} bytes for {}, and the hub lists {}", Grouped{length},
                                      job_.name, Grouped{job_.file.size}),
                               Outlook::passing);
        }
        start_over();
    }

    void append(std::string_view bytes) {
        if (bytes.size() > job_.file.size - done_) {
            start_over();
            fail("{} is longer than the {} bytes that the hub lists", what_, Grouped{job_.file.size});
        }
        write_all(partial_.get(), bytes, partial_path_);
        done_ += bytes.size();

        const auto now = std::chrono::steady_clock::now();
        if (options_.progress && done_ < job_.file.size && now >= next_report_) {
            next_report_ = now + 200ms;
            options_.progress({job_.name, done_, job_.file.size});
        }
    }

    /// Reading the file back covers earlier runs' bytes, and file systems where the lock did not hold.
    std::string hash_on_disk() const {
        const bool in_git = job_.file.lfs_sha256.empty();
        Digest digest(in_git ? Digest::Kind::sha1 : Digest::Kind::sha256);
        if (in_git) digest.add(format("blob {}", job_.file.size) + '\0');
        std::vector<char> block(size_t{1} << 20);
        for (off_t at = 0;;) {
            http_.throw_if_cancelled();
            const ssize_t count = pread(partial_.get(), block.data(), block.size(), at);
            if (count < 0) fail_on_file("read", partial_path_);
            if (count == 0) return digest.finish();
            digest.add({block.data(), static_cast<size_t>(count)});
            at += count;
        }
    }

    const Download& job_;
    HttpClient& http_;
    const LocateOptions& options_;
    const std::string what_ = format("{} of {}", job_.name, job_.repository);
    const std::string partial_path_ = job_.destination + ".incomplete";
    Descriptor partial_;
    uint64_t done_ = 0;
    std::chrono::steady_clock::time_point next_report_;
};

}  // namespace

void download(const Download& job, HttpClient& http, const LocateOptions& options) {
    Transfer(job, http, options).run();
}

Descriptor lock_file(const std::string& path, const std::string& purpose, const std::function<bool()>& cancelled) {
    create_folders(fs::path(path).parent_path());
    for (int waits = 0;; ++waits) {
        Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
        if (!file) fail_on_file("create", path);
        if (flock(file.get(), LOCK_EX | LOCK_NB) == 0) {
            // The Python client may delete the file as it lets go, and a lock on a deleted file excludes nobody.
            if (file.is_at(path)) return file;
        } else if (errno != EWOULDBLOCK && errno != EINTR) {
            return file;  // This file system has no locks.
        }
        if (waits == 20) log(LogLevel::info, "Waiting for another process that is downloading {}", purpose);
        if (cancelled && cancelled()) throw Cancelled();
        std::this_thread::sleep_for(50ms);
    }
}

}  // namespace tenon::models
