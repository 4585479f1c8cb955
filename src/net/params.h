#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "job/net_spec.h"
#include "ops/update_rule.h"
#include "runtime/declaration.h"
#include "runtime/dispatch.h"

namespace lamina {

struct Param {
  enum class Update {
    kNone,       // Frozen, or no loss depends on it.
    kByUpdater,  // It has a slice of the gradient buffer.
    kInGemm,     // The GEMM of its weight gradient also takes the SGD step; see FusedSgdLayer.
    kByLayer,    // It has optimizer state, and no stored gradient; see FusedUpdateLayer.
  };

  std::string name;
  Shape shape;
  DType dtype;             // The type in which it is stored.
  ParamProto conf;         // With the layer's default init, if the job gives none.
  std::string place;       // Of the layer that owns it.
  bool state = false;      // Its layer changes it, and no updater.
  bool from_file = false;  // An input layer's mean or deviation.
  bool drifts = false;     // A state that each rank changes in its own way. Rank 0's holds.
  int users = 0;           // The layers of the train net that have it.
  int sharers = 0;         // What the updater divides its gradient by.
  Update update = Update::kNone;
  int64_t offset = 0;              // In the flat buffers, in elements of the master dtype.
  std::vector<float> from_data{};  // Its first values, if its init finds them in the training data.

  bool may_change() const { return conf.lr_scale() > 0; }
  bool has_optimizer_state() const {
    return update == Update::kByUpdater || update == Update::kByLayer;
  }
};

// Params that change in the same way and have one storage type. They lie together in the flat
// buffers.
struct ParamGroup {
  enum class Kind {
    kByUpdater,
    kByLayer,
    kInGemm,
    kLocalState,  // States that each rank changes in its own way.
    kState,       // The other states.
    kFrozen,
  };

  Kind kind;
  DType dtype;
  int64_t offset = 0;  // These two count as Param::offset does.
  int64_t size = 0;
  std::vector<const Param*> params{};
};

// The whole of a param, as the update sees it.
inline UpdateChunk WholeChunk(const Param& param, double weight_decay) {
  return {param.offset, param.shape.size(), param.conf.lr_scale(),
          weight_decay * param.conf.wd_scale(), 1.0 / param.sharers};
}

// One of the parts that the job names.
inline Shape SliceShape(const Param& param) {
  return param.shape.Row().Batched(param.shape[0] / param.conf.slice_size());
}

using NamedBlobs = std::map<std::string, Blob>;

// The params of all of a job's nets. Their values are one flat buffer, and their gradients another.
class ParamStore {
 public:
  // `computed` is the type in which the job computes.
  ParamStore(DType computed, uint64_t seed)
      : dtype_(MasterType(computed)), computed_(computed), seed_(seed) {}
  ParamStore(const ParamStore&) = delete;
  ParamStore& operator=(const ParamStore&) = delete;

  struct Request {
    const LayerSpec* layer;
    int position;
    const Declaration::Param* declared;
  };
  // The param for each request of one net. The train net `owns` its params; another net finds them
  // by name, and any that it does not find is added, to be filled from a file.
  std::vector<Param*> Resolve(const std::vector<Request>& requests, bool owns);

  const std::deque<Param>& params() const { return params_; }
  // The master dtype: that of the gradients, the optimizer state and every param that is updated.
  DType dtype() const { return dtype_; }
  int64_t count() const;  // The numbers in all params that are not states.

  // Sorts the params into groups and gives them their offsets, once the nets are planned. The
  // updated groups come first, so that the gradients and the optimizer state have the same offsets
  // as the values, and end sooner.
  void LayOut();
  const std::vector<ParamGroup>& groups() const { return groups_; }
  BlobSpec values_spec() const { return {{values_size_}, dtype_}; }
  BlobSpec grads_spec() const { return {{SizeOfGroups(ParamGroup::Kind::kByUpdater)}, dtype_}; }
  BlobSpec optimizer_state_spec() const;
  void Allocate(Device& device);
  const Blob& values() const { return values_; }
  const Blob& grads() const { return grads_; }
  // The start of the values: all but the frozen params that are stored in 16 bits.
  Blob master_values() const { return values_.Rows(0, master_size_); }
  Blob Value(const Param& param) const { return ValueIn(values_, param); }
  Blob drifting() const;  // The part of the values that holds the kLocalState group.
  // In a 16-bit job, this is the 16-bit copy of the master values; otherwise it is empty. The
  // update keeps it current, and whatever else changes the values must call RefreshHalfCopy.
  BlobSpec half_copy_spec() const { return {{computed_ == dtype_ ? 0 : master_size_}, computed_}; }
  const Blob& half_copy() const { return half_copy_; }
  void RefreshHalfCopy() const;
  // In an fp16 job, a LossScale as bytes; else empty.
  const Blob& loss_scale() const { return loss_scale_; }
  // A param's part of any flat buffer, in that buffer's type.
  static Blob Slice(const Blob& flat, const Param& param);
  // A view of each param, in its storage type, in `values` or a copy of it.
  NamedBlobs Named(const Blob& flat) const;

  // Draws each param's first values, from the seed and its name.
  void Initialize() const;
  void Initialize(const Param& param) const;  // The caller refreshes the 16-bit copy.

 private:
  Param* Add(const Request& request, const std::string& name);
  Param* Share(const Request& request, const std::string& name, bool owns);
  Blob ValueIn(const Blob& flat, const Param& param) const;
  int64_t SizeOfGroups(ParamGroup::Kind kind) const;

  DType dtype_;
  DType computed_;
  uint64_t seed_;
  std::deque<Param> params_;
  std::map<std::string, Param*> by_name_;
  std::vector<ParamGroup> groups_;
  int64_t values_size_ = 0;
  int64_t master_size_ = 0;
  Blob values_;
  Blob grads_;
  Blob half_copy_;
  Blob loss_scale_;
};

}  // namespace lamina
