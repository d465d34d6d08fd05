#pragma once

#include <span>
#include <vector>

#include "device/device.h"

// MPI is a module of its own, so that only a job's processes load it. It shares C++ classes with the library, and so
// must come from the same sources.
namespace tenon::mpi {

using Devices = std::vector<const device::Device*>;

/// The devices of all ranks, as rank 0 has them.
struct Job {
    Devices devices;
    /// The CPUs of ranks that have a GPU. Clients give work to whatever is listed, and these would hold the GPUs up.
    Devices spare_devices;
};

/// Whether TENON_MPI asks this process to join.
bool is_asked_to_join();

/// Offers these devices, the CPU first, to the job. It returns only on rank 0: the others work until that has ended,
/// and then end the process. Throws if MPI cannot be loaded.
const Job& join(const Devices& own);

}  // namespace tenon::mpi

/// The module's only export.
extern "C" [[gnu::visibility("default")]] const tenon::mpi::Job* tenon_mpi_join(const tenon::mpi::Devices* own);
