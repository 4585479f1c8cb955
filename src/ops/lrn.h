// Local response normalisation of images whose channels are stored last.
#pragma once

#include "ops/kernel.h"

namespace lamina {

struct LrnTask {
  int64_t channels = 0;
  int64_t size = 1;
  double alpha = 1;
  double beta = 1;
  double k = 1;
};

struct LrnOp {
  static constexpr const char* kName = "lrn";

  LrnTask task;
  const Blob& x;
  const Blob& y;

  const Blob& key() const { return y; }
};

struct LrnGradientOp {
  static constexpr const char* kName = "lrn_gradient";

  LrnTask task;
  const Blob& x;
  const Blob& dy;
  const Blob& scratch;  // Two numbers of the master dtype for each of x.
  const Blob& dx;

  const Blob& key() const { return dx; }
};

}  // namespace lamina
