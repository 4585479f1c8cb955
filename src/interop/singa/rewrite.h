// Turns the forms of SINGA 0.3 into today's, so that no layer and no planning pass knows them.
// docs/singa.md says what each becomes.
#pragma once

#include "lamina/job.h"

namespace lamina {

// Where checkpoint_path names a missing step<N>-worker<W>, takes what Lamina wrote for that step.
void FindOurCheckpoints(Job& job);

// The fields must have been checked, and the paths located. A job in today's form stays as it is.
void RewriteSingaForms(Job& job);

// The number of workers that the job's cluster asks for.
int64_t WorkersIn(const Job& job);

}  // namespace lamina
