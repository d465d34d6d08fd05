#pragma once

// Running under mpirun or srun, which start the same command as each rank of a job.
namespace tenon::cli {

enum class JobRole {
    /// Each process does the command by itself.
    none,
    /// Rank 0 does it, with the other ranks' devices.
    computes,
    /// Likewise, but rank 0 becomes another program, which is the one to join.
    launches,
};

/// Whether a launcher has started this process and others, and TENON_MPI does not say to ignore that.
bool is_in_job();

/// In a job, it returns only on rank 0.
void take_role(JobRole role);

/// For just before a `launches` command becomes its program.
void hand_job_to_program();

}  // namespace tenon::cli
