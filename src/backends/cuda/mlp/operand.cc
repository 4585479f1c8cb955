#include "backends/cuda/mlp/operand.h"

#include <array>

#include "backends/cuda/cuda_device.h"
#include "backends/cuda/driver_api.h"

namespace lamina::cuda::mlp {

Operand InBoxes(Device& device, const Matrix& matrix, int box_rows, int box_columns) {
  static const auto encode = LAMINA_DRIVER_FUNCTION(cuTensorMapEncodeTiled);
  Operand operand{.map = {}, .matrix = matrix, .mapped = false};
  const cuuint64_t ld = matrix.ld * sizeof(float);
  if (!SpecOf(device).has_tma || encode == nullptr ||
      (ld | reinterpret_cast<uintptr_t>(matrix.data)) % 16 != 0)
    return operand;
  const std::array size{static_cast<cuuint64_t>(matrix.columns),
                        static_cast<cuuint64_t>(matrix.rows)};
  const std::array box{static_cast<cuuint32_t>(box_columns), static_cast<cuuint32_t>(box_rows)};
  const std::array<cuuint32_t, 2> strides{1, 1};
  operand.mapped =
      encode(&operand.map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, const_cast<float*>(matrix.data),
             size.data(), &ld, box.data(), strides.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
             CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE,
             CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
  return operand;
}

}  // namespace lamina::cuda::mlp
