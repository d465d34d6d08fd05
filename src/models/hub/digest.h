#pragma once

#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace tenon::models {

class Digest {
public:
    enum class Kind { sha1, sha256 };

    explicit Digest(Kind kind);

    void add(std::string_view bytes);

    /// The hash in lower-case hexadecimal.
    std::string finish();

private:
    std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace tenon::models
