#include "models/hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <ctime>
#include <regex>
#include <thread>
#include <utility>

#include "base/log.h"
#include "models/hub/locate.h"

namespace tenon::models {
namespace {

using Outlook = NetworkError::Outlook;

template <auto release>
struct Releaser {
    void operator()(auto* handle) const { release(handle); }
};
template <class T, auto release>
using Owned = std::unique_ptr<T, Releaser<release>>;

double now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::string lower_case(std::string_view text) {
    std::string lower(text);
    std::ranges::transform(lower, lower.begin(), [](char c) { return c >= 'A' && c <= 'Z' ? c + 32 : c; });
    return lower;
}

std::optional<uint64_t> to_number(const std::string& text) {
    uint64_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    return error == std::errc() && *end == '\0' ? std::optional(value) : std::nullopt;
}

/// Messages give the host and never a whole address, which may hold a password or a signature.
struct Origin {
    std::string scheme, host, port;  ///< all empty if the address is not valid

    explicit Origin(const std::string& url) {
        const Owned<CURLU, curl_url_cleanup> parsed(curl_url());
        if (!parsed || curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return;
        for (const auto& [part, value] :
             {std::pair{CURLUPART_SCHEME, &scheme}, {CURLUPART_HOST, &host}, {CURLUPART_PORT, &port}}) {
            char* text = nullptr;
            if (curl_url_get(parsed.get(), part, &text, CURLU_DEFAULT_PORT) == CURLUE_OK) *value = lower_case(text);
            curl_free(text);
        }
    }

    bool is_web() const { return scheme == "https" || scheme == "http"; }
    bool operator==(const Origin&) const = default;
};

/// Retry-After is a number of seconds or a date. The hub's own limits come as `RateLimit: "api";r=0;t=55`.
double asked_wait(const Response& response) {
    const std::string value = response.header("retry-after");
    if (const auto seconds = to_number(value)) return static_cast<double>(*seconds);
    if (!value.empty()) return std::max(0.0, std::difftime(curl_getdate(value.c_str(), nullptr), std::time(nullptr)));
    if (response.status != 429) return 0;
    static const std::regex exhausted(R"(;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d{1,9}))");
    const std::string limits = response.header("ratelimit").substr(0, 500);
    std::smatch found;
    return std::regex_search(limits, found, exhausted) ? std::stod(found[1]) : 0;
}

/// Keeps text from a server to one short line.
std::string shortened(std::string_view text) {
    return std::string(text.substr(0, std::min<size_t>(text.find('\n'), 200)));
}

[[noreturn]] void fail_with_code(CURLcode code, const std::string& host, const char* detail) {
    const std::string cause = shortened(*detail != '\0' ? detail : curl_easy_strerror(code));
    switch (code) {
        case CURLE_COULDNT_RESOLVE_PROXY:
        case CURLE_COULDNT_RESOLVE_HOST:
        case CURLE_COULDNT_CONNECT:
            throw NetworkError(format("cannot reach {}: {}", host, cause), Outlook::unreachable);
        case CURLE_PEER_FAILED_VERIFICATION:
        case CURLE_SSL_CACERT_BADFILE:
            throw NetworkError(
                format("cannot verify {}: {}. SSL_CERT_FILE names the certificates to trust.", host, cause),
                Outlook::lasting);
        default: throw NetworkError(format("the connection to {} failed: {}", host, cause), Outlook::passing);
    }
}

/// One request and its response, as libcurl's callbacks see them.
struct Exchange {
    const Request& request;
    Response response{};
    std::string redirect{};
    double last_heard = now();
    std::exception_ptr error{};

    void take_header(std::string_view line) {
        line = line.substr(0, line.find_last_not_of(" \t\r\n") + 1);
        if (line.starts_with("HTTP/")) {
            // An interim response, or a proxy's, may have come first.
            response.headers.clear();
            line.remove_prefix(line.find(' ') + 1);
            std::from_chars(line.data(), line.data() + line.size(), response.status);
        } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
            const size_t start = std::min(line.find_first_not_of(" \t", colon + 1), line.size());
            response.headers[lower_case(line.substr(0, colon))] = line.substr(start);
        }
    }

    void take_body(std::string_view bytes) {
        if (response.ok() && request.receive) return request.receive(response, bytes);
        constexpr size_t limit = size_t{64} << 20;
        if (response.body.size() > limit) throw NetworkError("the hub's answer has no end", Outlook::lasting);
        response.body += bytes;
    }

    template <void (Exchange::*take)(std::string_view)>
    static size_t callback(char* data, size_t, size_t size, void* self) noexcept {
        auto& exchange = *static_cast<Exchange*>(self);
        try {
            (exchange.*take)({data, size});
            exchange.last_heard = now();
            return size;
        } catch (...) {
            exchange.error = std::current_exception();
            return 0;
        }
    }
};

}  // namespace

/// Drives libcurl through its multi interface, which keeps connections and returns often enough to see a Ctrl-C.
class HttpClient::Session {
public:
    explicit Session(const HttpClient& client) : client_(client) {
        static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
        if (started == CURLE_OK) multi_.reset(curl_multi_init());
        require(multi_ != nullptr, "cannot start libcurl");
    }

    void perform(const std::string& url, const Origin& origin, const std::string& token, Exchange& exchange) {
        const Owned<curl_slist, curl_slist_free_all> headers(
            token.empty() ? nullptr : curl_slist_append(nullptr, ("Authorization: Bearer " + token).c_str()));
        char detail[CURL_ERROR_SIZE] = "";
        const auto release = [this](CURL* handle) {
            curl_multi_remove_handle(multi_.get(), handle);
            curl_easy_cleanup(handle);
        };
        const std::unique_ptr<CURL, decltype(release)> easy(curl_easy_init(), release);
        require(easy != nullptr, "cannot start libcurl");

        curl_easy_setopt(easy.get(), CURLOPT_URL, url.c_str());
        curl_easy_setopt(easy.get(), CURLOPT_HTTPHEADER, headers.get());
        curl_easy_setopt(easy.get(), CURLOPT_ERRORBUFFER, detail);
        configure(easy.get(), origin, exchange);
        require(curl_multi_add_handle(multi_.get(), easy.get()) == CURLM_OK, "cannot start libcurl");

        const CURLcode code = wait(origin, exchange);
        if (exchange.error) std::rethrow_exception(exchange.error);
        if (code != CURLE_OK) fail_with_code(code, origin.host, detail);
        const char* redirect = nullptr;
        curl_easy_getinfo(easy.get(), CURLINFO_REDIRECT_URL, &redirect);
        if (redirect != nullptr) exchange.redirect = redirect;
    }

private:
    void configure(CURL* easy, const Origin& origin, Exchange& exchange) const {
        const HubEnvironment& environment = client_.environment_;
        const Request& request = exchange.request;
        curl_easy_setopt(easy, CURLOPT_USERAGENT, "tenon/" TENON_VERSION);
        curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
        curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, 512L << 10);
#if LIBCURL_VERSION_NUM >= 0x075700
        curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);  // Do not wait for a name server that has gone silent.
#endif
        curl_easy_setopt(easy, CURLOPT_NOBODY, request.head ? 1L : 0L);
        if (request.first_byte > 0) curl_easy_setopt(easy, CURLOPT_RANGE, format("{}-", request.first_byte).c_str());
        if (!environment.ca_file.empty()) curl_easy_setopt(easy, CURLOPT_CAINFO, environment.ca_file.c_str());
        if (!environment.ca_folder.empty()) curl_easy_setopt(easy, CURLOPT_CAPATH, environment.ca_folder.c_str());
        if (origin.scheme == "http" && !environment.http_proxy.empty()) {
            curl_easy_setopt(easy, CURLOPT_PROXY, environment.http_proxy.c_str());
        }
        curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, &Exchange::callback<&Exchange::take_header>);
        curl_easy_setopt(easy, CURLOPT_HEADERDATA, &exchange);
        curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, &Exchange::callback<&Exchange::take_body>);
        curl_easy_setopt(easy, CURLOPT_WRITEDATA, &exchange);
    }

    CURLcode wait(const Origin& origin, const Exchange& exchange) const {
        for (int count = 0;; curl_multi_poll(multi_.get(), nullptr, 0, 100, nullptr)) {
            const CURLMcode code = curl_multi_perform(multi_.get(), &count);
            require(code == CURLM_OK, "libcurl failed: {}", curl_multi_strerror(code));
            if (const CURLMsg* done = curl_multi_info_read(multi_.get(), &count)) return done->data.result;
            client_.throw_if_cancelled();
            if (now() - exchange.last_heard > exchange.request.timeout) {
                throw NetworkError(format("{} sent nothing for {:g} seconds", origin.host, exchange.request.timeout),
                                   exchange.response.status == 0 ? Outlook::unreachable : Outlook::passing);
            }
        }
    }

    const HttpClient& client_;
    Owned<CURLM, curl_multi_cleanup> multi_;
};

std::string Response::header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::string() : found->second;
}

std::optional<uint64_t> Response::content_length() const {
    return to_number(header("content-length"));
}

HttpClient::HttpClient(const HubEnvironment& environment, std::function<bool()> cancelled)
    : environment_(environment),
      cancelled_(std::move(cancelled)),
      credential_(find_credential()),
      session_(std::make_unique<Session>(*this)) {
    require(Origin(environment.endpoint).is_web(),
            "HF_ENDPOINT must be an address that starts with https:// or http://");
}

HttpClient::~HttpClient() = default;

Response HttpClient::fetch(const Request& request) {
    Response response = follow(request, credential_.token);
    if (response.status != 401 || !response.from_hub || credential_.token.empty()) return response;
    // The hub refuses a login that has expired even for what is public.
    Response anonymous = follow(request, {});
    if (anonymous.status == 401 || anonymous.status == 403) return response;
    log(LogLevel::warning, "warning: the hub refused the token in {}; going on without it", credential_.source);
    credential_.token.clear();
    credential_.refused = true;
    return anonymous;
}

Response HttpClient::follow(const Request& request, const std::string& token) {
    const Origin hub(environment_.endpoint);
    std::string url = request.url;
    bool at_hub = true;
    for (int hops = 0; hops < 10; ++hops) {
        const Origin origin(url);
        if (!origin.is_web() || (hub.scheme == "https" && origin.scheme != "https")) {
            throw NetworkError(format("{} pointed to an address that is not {}", hub.host, hub.scheme),
                               Outlook::lasting);
        }
        at_hub = at_hub && origin == hub;
        Exchange exchange{request};
        exchange.response.from_hub = at_hub;
        session_->perform(url, origin, at_hub ? token : std::string(), exchange);

        const long status = exchange.response.status;
        if (status == 408 || status == 429 || status >= 500) {
            const char* meaning = status == 429 ? "too many requests" : "the server is in trouble";
            throw NetworkError(format("{} answered {}: {}", origin.host, status, meaning), Outlook::passing,
                               asked_wait(exchange.response));
        }
        if (exchange.redirect.empty() || (request.head && Origin(exchange.redirect) != hub)) return exchange.response;
        url = exchange.redirect;
    }
    throw NetworkError(format("{} redirects without end", hub.host), Outlook::lasting);
}

void HttpClient::with_retries(const std::function<void()>& attempt, const std::function<uint64_t()>& progress) const {
    // The hub counts requests in windows of five minutes.
    constexpr double longest_wait = 310;
    uint64_t furthest = progress ? progress() : 0;
    for (int failures = 1;; ++failures) {
        try {
            return attempt();
        } catch (const NetworkError& error) {
            if (progress && progress() > furthest) {
                furthest = progress();
                failures = 1;
            }
            // A hub that was never reached is probably no network. One lost in mid-file is worth waiting for.
            const int allowed = error.outlook == Outlook::unreachable && furthest == 0 ? 2 : 6;
            if (error.outlook == Outlook::lasting || failures >= allowed) throw;
            if (error.wait > longest_wait) {
                throw NetworkError(format("{}. Try again in {:.0f} seconds.", error.what(), error.wait),
                                   Outlook::lasting);
            }
            if (error.wait >= 1) log(LogLevel::info, "{}; waiting {:.0f} seconds", error.what(), error.wait);
            const double end = now() + std::max(error.wait, std::ldexp(0.125, failures));
            while (now() < end) {
                throw_if_cancelled();
                std::this_thread::sleep_for(std::chrono::milliseconds(25));
            }
        }
    }
}

void HttpClient::fail_with_status(const Response& response, const std::string& what) const {
    const long status = response.status;
    if (!response.from_hub) fail("cannot download {}: the hub's file server answered {}", what, status);
    const std::string said = shortened(response.header("x-error-message"));
    const std::string answer = said.empty() ? format("{}", status) : format("{}: {}", status, said);
    if (status == 401 && credential_.token.empty() && !credential_.refused) {
        // The hub does not tell strangers whether a private model exists.
        fail("{} does not exist on the hub, or is private or gated ({}). Check the name, or set HF_TOKEN.", what,
             answer);
    }
    if (status == 401) fail("the hub refused the token in {} for {} ({})", credential_.source, what, answer);
    if (status == 403) {
        fail("access to {} is denied ({}). If it is gated, accept its terms on the hub and set HF_TOKEN.", what,
             answer);
    }
    if (status == 404) fail("{} was not found on the hub ({})", what, answer);
    fail("cannot download {}: the hub answered {}", what, answer);
}

void HttpClient::throw_if_cancelled() const {
    if (cancelled_ && cancelled_()) throw Cancelled();
}

std::string escape_path(std::string_view path) {
    std::string escaped;
    for (const char c : path) {
        const bool plain = (c >= '-' && c <= '9') || (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z') || c == '_';
        escaped += plain ? std::string(1, c) : format("%{:02X}", static_cast<uint8_t>(c));
    }
    return escaped;
}

}  // namespace tenon::models
