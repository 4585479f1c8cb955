#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "interop/onnx/import/view.h"
#include "lamina/job.pb.h"
#include "net/params.h"

namespace lamina::importing {

// Elements of a layer's output, times a number.
struct LayerView {
  int layer;
  View view;
  double scale = 1;
};

// Collects the layers of the imported net, and their params.
class NetBuilder {
 public:
  struct Layer {
    LayerProto conf;
    std::vector<int> sources;
    Shape row;
    std::string name;  // What it would like to be called.
    bool named_after_param = false;
    std::map<std::string, Blob> params{};
    // The axis of its row along which a later "bias" may be given to it. With `unset`, a "weight"
    // too.
    std::optional<int> channel_axis{};
    std::map<std::string, Blob> unset{};  // What those params are if none is given.
  };
  struct Net {
    NetProto conf;
    NamedBlobs params{};
  };

  // `batch` is the number of rows in the graph's tensors.
  explicit NetBuilder(int64_t batch) : batch_(batch) {}
  int64_t batch() const { return batch_; }

  // What the next layers are named after.
  void set_scope(std::string scope) { scope_ = std::move(scope); }
  // `settings` are in the text format of a job.
  int Add(LayerType type, std::vector<int> sources, const Shape& row,
          const std::string& settings = "");
  // If the constant has a name, the layer is named after it.
  void AddParam(int layer, const std::string& name, const Constant& values);
  Layer& layer(int index) { return layers_[index]; }

  // A layer whose output row is that view, in that shape.
  int Materialize(const LayerView& viewed, const Shape& row);

  // Leaves out the layers that no output needs, and gives the rest names of their own.
  Net Finish(const std::vector<int>& outputs);

 private:
  int Reshaped(int source, const Shape& row);
  int Rearranged(const LayerView& viewed);
  int AddOnce(LayerType type, int source, const Shape& row, const std::string& settings);

  int64_t batch_;
  std::string scope_;
  std::deque<Layer> layers_;
  std::map<std::pair<int, std::string>, int> made_;  // By their sources and settings.
};

// Params and settings must be finite, so this stands for an infinity, as in a mask.
inline constexpr double kHuge = 1e30;
Blob AsParam(const Constant& values);  // In fp32.
// The shortest text that gives the number back, in fp32 if it is one of those.
std::string NumberText(double number);

}  // namespace lamina::importing
