#pragma once

#include <cuda.h>

#include "lamina/device.h"

namespace lamina::cuda::mlp {

// A row-major matrix, of which all outside [rows, columns] counts as 0.
struct Matrix {
  const float* data;
  int ld, rows, columns;
};

// A matrix that is read in boxes. Hopper's copy engine fetches them if its rows are aligned, which
// is quicker than threads are.
struct Operand {
  CUtensorMap map;
  Matrix matrix;
  bool mapped;
};

Operand InBoxes(Device& device, const Matrix& matrix, int box_rows, int box_columns);

}  // namespace lamina::cuda::mlp
