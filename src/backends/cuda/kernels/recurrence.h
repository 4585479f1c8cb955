// All steps of a GRU or an LSTM in one kernel, which keeps W_hh in shared memory, a slice in each
// block. It needs Ampere or later.
#pragma once

#include "ops/cell.h"

namespace lamina::cuda {

struct Recurrence {
  Cell cell = Cell::kGru;
  int64_t rows = 0;
  int64_t hidden = 0;
  DType dtype = DType::kFloat32;
  bool tf32x3 = false;  // Use 3xTF32; see WarpSums.

  // Whether the kernels support it on this device, and are faster than a GEMM for each time step.
  bool Fits(Device& device) const;
  BlobSpec ScratchSpec() const;

  // As CellOp and CellGradientOp for every step, with the GEMMs between them.
  // CellBlobs::recurrent is not used.
  void Run(const CellBlobs& blobs, const Blob& weight, const Blob& scratch) const;
  void RunGradient(const CellBlobs& blobs, const Blob& weight, const Blob& scratch) const;
};

}  // namespace lamina::cuda
