#include "cli/launch/job.h"
#include "base/launcher.h"

#include <ggml-backend.h>
#include <sched.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>

namespace tenon::cli {
namespace {

/// Unless told otherwise, Open MPI gives each of two ranks a single core, and each of more a single socket. That suits
/// programs with a rank for each core, and would leave most of a machine idle here.
void undo_default_binding() {
    const long neighbours = launcher::local_ranks();
    if (neighbours == 0 || (neighbours > 1 && launcher::ranks() > 2)) return;
    // Whatever came in between, such as numactl, has made a choice.
    const char* const started = std::getenv("OMPI_COMMAND");
    if (started == nullptr || !std::string_view(started).ends_with("tenon")) return;
    for (const char* choice : {"OMPI_MCA_hwloc_base_binding_policy", "OMPI_MCA_rmaps_base_mapping_policy",
                               "OMPI_MCA_hwloc_base_cpu_list", "OMPI_MCA_orte_rankfile"}) {
        if (std::getenv(choice) != nullptr) return;
    }
    cpu_set_t launchers{};
    if (sched_getaffinity(getppid(), sizeof launchers, &launchers) == 0)
        sched_setaffinity(0, sizeof launchers, &launchers);
}

}  // namespace

bool is_in_job() {
    const char* const choice = std::getenv("TENON_MPI");
    return launcher::ranks() > 1 && (choice == nullptr || std::string_view(choice) != "0");
}

void take_role(JobRole role) {
    if (role == JobRole::none || !is_in_job()) return;
    undo_default_binding();
    if (role == JobRole::launches && launcher::rank() == 0) {
        unsetenv("TENON_MPI");
        return;
    }
    setenv("TENON_MPI", "1", 1);
    // The search for devices is what joins.
    ggml_backend_dev_count();
}

void hand_job_to_program() {
    if (is_in_job()) setenv("TENON_MPI", "1", 1);
}

}  // namespace tenon::cli
