#include "base/launcher.h"

#include <cstdlib>

namespace tenon::launcher {
namespace {

/// mpirun's variable comes first, since it may itself run under Slurm.
long number_in(const char* of_mpirun, const char* of_srun = nullptr) {
    const char* text = std::getenv(of_mpirun);
    if (text == nullptr && of_srun != nullptr) text = std::getenv(of_srun);
    return text != nullptr ? std::strtol(text, nullptr, 10) : 0;
}

}  // namespace

long rank() {
    return number_in("OMPI_COMM_WORLD_RANK", "SLURM_PROCID");
}

long ranks() {
    return number_in("OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS");
}

long local_ranks() {
    return number_in("OMPI_COMM_WORLD_LOCAL_SIZE");
}

}  // namespace tenon::launcher
