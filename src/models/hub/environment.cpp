#include "models/hub/environment.h"

#include <pwd.h>
#include <strings.h>

#include <algorithm>
#include <cstdlib>
#include <regex>
#include <utility>

#include "base/error.h"
#include "base/folders.h"
#include "models/hub/text_file.h"

namespace tenon::models {
namespace {

std::string trimmed(std::string text) {
    text.erase(text.find_last_not_of(" \t\r\n") + 1);
    return text.erase(0, text.find_first_not_of(" \t\r\n"));
}

/// The first of the variables that is set and not empty.
std::string variable(std::initializer_list<const char*> names, const std::string& otherwise = {}) {
    for (const char* name : names) {
        if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
    }
    return otherwise;
}

bool is_on(std::initializer_list<const char*> names) {
    const std::string value = trimmed(variable(names));
    const auto is = [&](const char* word) { return strcasecmp(value.c_str(), word) == 0; };
    return is("1") || is("on") || is("yes") || is("true");
}

double seconds(const char* name) {
    constexpr double usual = 10;
    const std::string text = trimmed(variable({name}, "0"));
    char* end = nullptr;
    const double value = std::strtod(text.c_str(), &end);
    require(*end == '\0' && value >= 0, "{} is '{}', which is not a number of seconds", name, text);
    return value > 0 ? value : usual;
}

/// Replaces $NAME and ${NAME}, where such a variable is set.
std::string with_variables(const std::string& text) {
    static const std::regex mention(R"(\$(\w+)|\$\{(\w+)\})");
    std::string result;
    std::string rest = text;
    for (std::smatch found; std::regex_search(rest, found, mention); rest = found.suffix()) {
        const char* const value = std::getenv((found.str(1) + found.str(2)).c_str());
        result += found.prefix().str() + (value != nullptr ? value : found.str());
    }
    return result + rest;
}

std::string path(std::initializer_list<const char*> names, const std::string& otherwise) {
    std::string value = with_variables(variable(names, otherwise));
    if (value != "~" && !value.starts_with("~/")) return value;
    std::string home = variable({"HOME"});
    if (const passwd* user = home.empty() ? getpwuid(getuid()) : nullptr) home = user->pw_dir;
    require(!home.empty(), "there is no home folder to keep models in. Set HF_HOME.");
    return home + value.substr(1);
}

std::string hub_home() {
    return path({"HF_HOME"}, variable({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface");
}

/// A libcurl that came in a wheel looks only where the system that built it keeps its certificates.
std::string system_certificates() {
    for (const char* file : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                             "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
        if (size_of_file(file)) return file;
    }
    return {};
}

}  // namespace

HubEnvironment::HubEnvironment()
    : endpoint(trimmed(variable({"HF_ENDPOINT"}, "https://huggingface.co"))),
      cache_folder(path({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hub_home() + "/hub")),
      assets_folder(path({"HF_ASSETS_CACHE", "HUGGINGFACE_ASSETS_CACHE"}, hub_home() + "/assets")),
      offline(is_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"})),
      uses_links(!is_on({"HF_HUB_DISABLE_SYMLINKS"})),
      shows_progress(!is_on({"HF_HUB_DISABLE_PROGRESS_BARS"})),
      metadata_timeout(seconds("HF_HUB_ETAG_TIMEOUT")),
      download_timeout(seconds("HF_HUB_DOWNLOAD_TIMEOUT")),
      ca_file(variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}, system_certificates())),
      ca_folder(variable({"SSL_CERT_DIR"})),
      http_proxy(variable({"http_proxy"}).empty() ? variable({"HTTP_PROXY"}) : "") {
    endpoint.erase(endpoint.find_last_not_of('/') + 1);
    if (is_folder(ca_file)) ca_folder = std::exchange(ca_file, system_certificates());
}

Credential find_credential() {
    if (is_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return {};
    Credential credential{trimmed(variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})), "HF_TOKEN"};
    if (credential.token.empty()) {
        credential.source = path({"HF_TOKEN_PATH"}, hub_home() + "/token");
        if (size_of_file(credential.source)) credential.token = trimmed(read_text_file(credential.source));
    }
    require(std::ranges::all_of(credential.token, [](char c) { return c > ' ' && c < 0x7F; }),
            "the token in {} has spaces or other characters that no token has", credential.source);
    return credential;
}

}  // namespace tenon::models
