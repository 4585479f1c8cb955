// Making sure that all ranks train the same thing from the same state.
#pragma once

#include "train/checkpoint.h"

namespace lamina {

// Throw Error, on every rank, saying how the first that differs from rank 0 does. Files may have
// other paths.
void RequireSameJob(const PlannedJob& planned);
void RequireSameData(const PlannedJob& planned);

// Gives the other ranks rank 0's checkpoint, from which its worker stands ready, and restores
// theirs.
void BroadcastCheckpoint(Ranks& ranks, Checkpoint& checkpoint, Worker& worker);

// Ranks apply the same update to the same bits, but processors of different kinds may round it
// differently. If any rank's snapshot differs from rank 0's, this says so and shares that one.
void MendDrift(Ranks& ranks, Snapshot& snapshot, const Worker& worker);

}  // namespace lamina
