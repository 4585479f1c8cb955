#pragma once

namespace lamina::cli {

// Runs this command line again as so many ranks on this machine, through mpirun, and returns their
// exit status. A signal that would stop this process stops them, with a checkpoint.
int Launch(int ranks);

}  // namespace lamina::cli
