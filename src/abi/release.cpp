#include "abi/release.h"

#include "base/error.h"

// Initialised without code, which would run after `tenon exec` has written it.
constinit tenon::GgmlRelease tenon_client_release = tenon::native_ggml_release;

namespace tenon::abi {

void require_client_since(GgmlRelease release, const char* function) {
    const GgmlRelease client = tenon_client_release;
    require(!client_is_before(release),
            "{} is not supported for a program built for ggml {}.{}.{}. Rebuild it against ggml {}.{}.{} or later.",
            function, client.major, client.minor, client.patch, release.major, release.minor, release.patch);
}

}  // namespace tenon::abi
