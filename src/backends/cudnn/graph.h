// cuDNN's graph API, for graphs of one operation.
#pragma once

#include <array>
#include <initializer_list>
#include <memory>
#include <optional>
#include <vector>

#include "backends/cudnn/handle.h"

namespace lamina::cuda {

// A backend descriptor. Copies share it, and it keeps alive those that it refers to.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  template <class T>
  Descriptor& Set(Name name, cudnnBackendAttributeType_t type, const T& value) {
    return SetAll(name, type, 1, static_cast<const void*>(&value));
  }
  Descriptor& Set(Name name, const std::vector<int64_t>& numbers);
  Descriptor& Set(Name name, const Descriptor& other);
  Descriptor& SetAll(Name name, cudnnBackendAttributeType_t type, int64_t count,
                     const void* values);

  Descriptor& Finalize();
  // False if cuDNN does not support what it describes.
  bool TryFinalize();

  // Returns how many values there are.
  int64_t Get(Name name, cudnnBackendAttributeType_t type, int64_t most, void* values) const;
  cudnnBackendDescriptor_t get() const { return handle_.get(); }

 private:
  std::shared_ptr<void> handle_;
  std::vector<Descriptor> parts_;
};

using Dims = std::array<int64_t, 4>;  // N, C, H, W

// The roles of an operation's tensors.
enum TensorId {
  kX,
  kW,
  kY,
  kDx,
  kDy,
  kWeight,
  kWeightGrad,
  kBias,
  kMean,
  kInverse,
  kEpsilon,
  kArgmax
};

// A tensor whose channels are stored last. Run finds its memory by `id`.
Descriptor Tensor(int64_t id, cudnnDataType_t type, const Dims& dims, bool on_host = false);
inline Descriptor Tensor(int64_t id, DType dtype, const Dims& dims, bool on_host = false) {
  return Tensor(id, CudnnType(dtype), dims, on_host);
}

// An engine that is ready to run an operation.
class Engine {
 public:
  struct Options {
    bool tensor_cores = false;
    int64_t most_bytes = int64_t{1} << 30;  // The limit on the workspace.
    // The operation gives the same bits in any order of execution, whatever cuDNN's numerical notes
    // say of its engine.
    bool is_exact = false;
    // Prefer them where they are allowed, whatever the heuristic says.
    bool prefers_tensor_cores = false;
    // Asks cuDNN's slower heuristic, mode B. It chooses better for the gradients of groups.
    bool thorough = false;
  };

  // Returns the deterministic engine that cuDNN's heuristic ranks first, if there is one. Nothing
  // is chosen by timing. `operation` must not be finalised yet.
  static std::optional<Engine> Find(Device& device, Descriptor operation, const Options& options);
  // The first `most` in that order.
  static std::vector<Engine> Ranked(Device& device, Descriptor operation, const Options& options,
                                    size_t most);

  int64_t workspace_bytes() const { return workspace_bytes_; }
  void Run(std::initializer_list<std::pair<int64_t, const void*>> tensors,
           const Blob& workspace) const;

 private:
  Engine(Descriptor plan, int64_t workspace_bytes)
      : plan_(std::move(plan)), workspace_bytes_(workspace_bytes) {}

  Descriptor plan_;
  int64_t workspace_bytes_;
};

// The scratch that suits any of a layer's engines, and its declaration.
int64_t WorkspaceBytes(std::initializer_list<std::optional<Engine>> engines);
int AddWorkspace(SetupContext& net, std::initializer_list<std::optional<Engine>> engines);

}  // namespace lamina::cuda
