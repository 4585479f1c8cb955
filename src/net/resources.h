// Fitting nets and their data into a device's memory.
#pragma once

#include <cstdint>
#include <vector>

#include "data/feed.h"
#include "net/neural_net.h"

namespace lamina {

// What a GPU needs beside the blobs: for kernels as they load, and for graphs.
inline constexpr int64_t kForLibraries = 256 << 20;

struct MemoryNeeds {
  int64_t params = 0;
  int64_t training = 0;  // Gradients and optimizer state.
  int64_t activations = 0;
  int64_t staging = 0;    // See StagingBytes.
  int64_t workspace = 0;  // The persistent kernel's.
  int64_t data = 0;
  int64_t host_copies = 0;  // Of the training state, for checkpoints.

  int64_t total() const { return params + training + activations + staging + workspace + data; }
};

// Throws Error, naming the largest layer of `nets`, unless all that must fit does. Returns whether
// the data fits on the device too; if not, it stays in the host's memory.
bool RequireMemory(const MemoryNeeds& needs, const std::vector<const NeuralNet*>& nets);

// The largest batch with which the activations of each of a job's nets, the train net first, would
// take no more than `bytes`. 0 if there is none.
int64_t LargestBatch(const std::vector<const NeuralNet*>& nets, int64_t bytes);

// The same data where `device` can read it: a copy if `resident`, else mapped in place.
Blob PlaceData(const Blob& data, Device& device, bool resident);

// What planning a net needs to know of its feeds.
std::vector<DataSpec> SpecsOf(const std::vector<Feed*>& feeds);
PlanOptions WithStreams(PlanOptions options, const std::vector<Feed*>& feeds);

// Batches of a feed that streams. `rows` are as for Stream.
BoundInput StreamFor(const NeuralNet& net, const Feed& feed, std::vector<int64_t> rows = {});
// The memory that a feed's data takes.
int64_t DataBytes(const Feed& feed, const NeuralNet& net);

// Tells each feed the range of labels and ids that the layers of `net` accept.
void RequireLabelRanges(const NeuralNet& net, const std::vector<Feed*>& feeds);

// Says which layers run on the host in a GPU net, and what they cost.
void WarnOfHostLayers(const NeuralNet& net);

}  // namespace lamina
