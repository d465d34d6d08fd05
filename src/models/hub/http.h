#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "models/hub/environment.h"

namespace tenon::models {

/// The hub did not answer, or not in a way that can be used.
class NetworkError : public Error {
public:
    enum class Outlook {
        passing,      ///< a stall, a dropped connection, a busy server
        unreachable,  ///< no connection at all
        lasting,      ///< trying again is of no use
    };

    NetworkError(const std::string& message, Outlook expected, double asked_wait = 0)
        : Error(message), outlook(expected), wait(asked_wait) {}

    Outlook outlook;
    double wait;  ///< seconds, if the server asked for a pause
};

struct Response {
    long status = 0;
    bool from_hub = true;                        ///< false once a redirect has led elsewhere
    std::map<std::string, std::string> headers;  ///< names in lower case
    std::string body;                            ///< unless the request took it

    bool ok() const { return status >= 200 && status < 300; }
    std::string header(const std::string& name) const;
    std::optional<uint64_t> content_length() const;
};

struct Request {
    std::string url;
    double timeout = 0;  ///< seconds of silence
    /// Fetch only the hub's own headers, and not what it redirects to elsewhere.
    bool head = false;
    uint64_t first_byte = 0;
    /// Takes the body of a successful response piece by piece. It may throw.
    std::function<void(const Response&, std::string_view)> receive{};
};

/// Requests to the hub. The token is sent to the endpoint's own scheme, host and port, and to nothing else.
class HttpClient {
public:
    HttpClient(const HubEnvironment& environment, std::function<bool()> cancelled);
    ~HttpClient();

    /// One attempt, following redirects. Throws NetworkError for no answer, and for 408, 429 and 5xx. A token
    /// that the hub refuses is dropped, if the request succeeds without it.
    Response fetch(const Request& request);

    /// Repeats `attempt` after growing pauses while it throws NetworkErrors that may pass. An attempt after which
    /// `progress` is higher than ever starts the count again.
    void with_retries(const std::function<void()>& attempt, const std::function<uint64_t()>& progress = {}) const;

    /// Throws the message for a response that is not `ok`. `what` names the model or its file.
    [[noreturn]] void fail_with_status(const Response& response, const std::string& what) const;

    void throw_if_cancelled() const;

private:
    class Session;

    Response follow(const Request& request, const std::string& token);

    const HubEnvironment& environment_;
    std::function<bool()> cancelled_;
    Credential credential_;
    std::unique_ptr<Session> session_;
};

/// Percent-encodes all but slashes and unreserved characters.
std::string escape_path(std::string_view path);

}  // namespace tenon::models
