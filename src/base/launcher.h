#pragma once

// What mpirun or srun has told this process. All are 0 if neither started it.
namespace tenon::launcher {

long rank();
long ranks();
/// On this machine. Only mpirun is asked.
long local_ranks();

}  // namespace tenon::launcher
