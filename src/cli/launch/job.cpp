#include "cli/launch/job.h"

#include <ggml-backend.h>
#include <sched.h>
#include <unistd.h>

#include <cstdlib>
#include <string_view>

namespace tenon::cli {
namespace {

/// The first of the variables that is set. mpirun's come first, since it may itself run under Slurm.
long number_in(const char* of_mpirun, const char* of_srun = nullptr) {
    const char* text = std::getenv(of_mpirun);
    if (text == nullptr && of_srun != nullptr) text = std::getenv(of_srun);
    return text != nullptr ? std::strtol(text, nullptr, 10) : 0;
}

long count_of_ranks() {
    return number_in("OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS");
}

/// Unless told otherwise, Open MPI gives each of two ranks a single core, and each of more a single socket. That suits
/// programs with a rank for each core, and would leave most of a machine idle here.
void undo_default_binding() {
    const long neighbours = number_in("OMPI_COMM_WORLD_LOCAL_SIZE");
    if (neighbours == 0 || (neighbours > 1 && count_of_ranks() > 2)) return;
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
    return count_of_ranks() > 1 && (choice == nullptr || std::string_view(choice) != "0");
}

void take_role(JobRole role) {
    if (role == JobRole::none || !is_in_job()) return;
    undo_default_binding();
    if (role == JobRole::launches && number_in("OMPI_COMM_WORLD_RANK", "SLURM_PROCID") == 0) {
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
