#pragma once

#include <cuda.h>

#include "lamina/device.h"

namespace lamina::cuda::mlp {

// A row-major matrix. Elements outside [rows, columns] read as 0.
struct Matrix {
  const float* data;
  int ld, rows, columns;
};

// A matrix that is read in rectangular boxes. On Hopper, TMA copies them if the rows are aligned,
// which is faster than loading them with threads.
struct Operand {
  CUtensorMap map;
  Matrix matrix;
  bool mapped;
};

Operand InBoxes(Device& device, const Matrix& matrix, int box_rows, int box_columns);

}  // namespace lamina::cuda::mlp
