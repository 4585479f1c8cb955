// Running one layer on given numbers, whatever its layout.
#pragma once

#include <map>
#include <string>

#include "net/lone_layer.h"
#include "ops/copy.h"

namespace lamina::test {

// Between a blob's logical order and that in which a layer stores it. Both are on the CPU.
inline Blob Reordered(const Blob& blob, Layout layout, bool to_stored) {
  if (layout == Layout::kPlanar || !LayoutMatters(blob.shape()) || !IsFloating(blob.dtype()))
    return blob.To(Cpu());
  const int64_t channels = blob.shape()[1];
  const int64_t pixels = blob.shape().row_size() / channels;
  const Blob reordered(blob.shape(), DType::kFloat64);
  RunOp(TransposeOp{blob.To(Cpu()).As(DType::kFloat64), to_stored ? channels : pixels,
                    to_stored ? pixels : channels, reordered});
  return reordered;
}

inline void Put(const Blob& logical, Layout layout, const Blob& into) {
  into.CopyFrom(Reordered(logical, layout, true).As(into.dtype()));
}

inline Blob OutputOf(const LoneLayer& layer) {
  return Reordered(*layer.blobs().outputs[0], layer.declared().output_layout, false);
}

// A layer's text with the kCudnn type in place of a plain one. Empty if there is none.
inline std::string InCudnn(std::string text) {
  const std::map<std::string, std::string> twins{
      {"kPooling", "kCudnnPool"}, {"kBatchNorm", "kCudnnBM"}, {"kLRN", "kCudnnLRN"},
      {"kGRU", "kCudnnGRU"},      {"kLSTM", "kCudnnLSTM"},    {"kActivation", "kCudnnActivation"}};
  for (const auto& [plain, cudnn] : twins) {
    if (const size_t at = text.find(plain); at != std::string::npos)
      return text.replace(at, plain.size(), cudnn);
  }
  return "";
}

}  // namespace lamina::test
