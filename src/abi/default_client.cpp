// The one file that is compiled for each of the libraries, with the release that its soname stands for.

#include "releases/table.h"

using namespace tenon::releases;

constexpr Version version{TENON_GGML_RELEASE};

// Initialised without code, which would run after `tenon exec` has written it.
extern "C" {
__attribute__((visibility("default"))) constinit Client tenon_client{version, rows_up_to(version), usual_max_name};
}
