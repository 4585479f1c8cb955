// Making sure that all ranks train the same thing from the same state.
#pragma once

#include "train/checkpoint.h"

namespace lamina {

// Throw Error, on every rank, saying how the first that differs from rank 0 does. Files may have
// other paths.
void RequireSameJob(const PlannedJob& planned);
void RequireSameData(const PlannedJob& planned);

// Sends rank 0's checkpoint to the other ranks, and restores their workers from it. Rank 0's worker
// must hold that state already.
void BroadcastCheckpoint(Ranks& ranks, Checkpoint& checkpoint, Worker& worker);

// Ranks apply the same update to the same bits, but processors of different kinds may round it
// differently. If any rank's snapshot differs from rank 0's, this says so and gives rank 0's to
// all.
void MendDrift(Ranks& ranks, Snapshot& snapshot, const Worker& worker);

}  // namespace lamina
