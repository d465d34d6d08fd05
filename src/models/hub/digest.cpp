#include "models/hub/digest.h"

#include <openssl/evp.h>

#include "base/error.h"

namespace tenon::models {

Digest::Digest(Kind kind) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
    const EVP_MD* algorithm = kind == Kind::sha1 ? EVP_sha1() : EVP_sha256();
    require(context_ && EVP_DigestInit_ex(context_.get(), algorithm, nullptr) == 1, "OpenSSL cannot start a hash");
}

void Digest::add(std::string_view bytes) {
    require(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1, "OpenSSL cannot compute a hash");
}

std::string Digest::finish() {
    unsigned char bytes[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    require(EVP_DigestFinal_ex(context_.get(), bytes, &size) == 1, "OpenSSL cannot compute a hash");
    std::string hex;
    for (unsigned i = 0; i < size; ++i) hex += format("{:02x}", bytes[i]);
    return hex;
}

}  // namespace tenon::models
