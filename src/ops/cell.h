#pragma once

#include "ops/kernel.h"

namespace lamina {

enum class Cell { kGru, kLstm };

constexpr int64_t GatesOf(Cell cell) { return cell == Cell::kGru ? 3 : 4; }

// The blobs of a recurrent layer, with B rows, T steps, H features and G gates.
struct CellBlobs {
  Blob gates;  // [B, T, G H]: x W_ih' before a step, and the gates' values after it.
  // [B, T, H], in the master dtype: an LSTM's c, or for a GRU the n part of h W_hh' + b_hh.
  Blob memory;
  Blob y;  // [B, T, H]
  // Forward [B, G H]: h W_hh'. Backward [B, H]: what the step after sends back through W_hh. It is
  // not read where there is no such state or step.
  Blob recurrent;
  Blob input_bias{}, hidden_bias{};  // Both may be empty.
  Blob initial{};  // [B, H]: the h before the first step. If it is empty, that is 0.

  Blob dy{};
  Blob input_grads{};   // Like `gates`: the gradient of x W_ih' + b_ih.
  Blob hidden_grads{};  // The same for h W_hh' + b_hh. For an LSTM it is the same blob.
  // [B, H], in the master dtype: the gradient that reaches the previous step without passing
  // through W_hh.
  Blob carry{};
};

// All of one time step but its GEMM.
struct CellOp {
  static constexpr const char* kName = "cell";

  Cell cell;
  const CellBlobs& blobs;
  int64_t t;

  const Blob& key() const { return blobs.y; }
};

struct CellGradientOp {
  static constexpr const char* kName = "cell_gradient";

  Cell cell;
  const CellBlobs& blobs;
  int64_t t;

  const Blob& key() const { return blobs.y; }
};

}  // namespace lamina
