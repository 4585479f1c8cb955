#include "data/integers.h"

#include <cmath>

#include "base/fail.h"
#include "data/array_file.h"
#include "runtime/dispatch.h"

namespace lamina {

void RequireIntegers(const Blob& rows, int64_t first, const std::string& name) {
  if (rows.dtype() == DType::kUInt8 || rows.dtype() == DType::kInt32) return;
  if (SizeOf(rows.dtype()) < 4) return RequireIntegers(rows.As(DType::kFloat32), first, name);
  Dispatch<int64_t, float, double>(rows.dtype(), [&]<class T>() {
    for (int64_t i = first * rows.shape().row_size(); const T element : rows.span<T>()) {
      const auto value = static_cast<double>(element);
      if (value != std::floor(value) || value < INT32_MIN || value > INT32_MAX) {
        Fail("{}: {} holds {}, and the input takes integers that fit in 32 bits", name,
             DescribeCell(rows.shape(), i), element);
      }
      ++i;
    }
  });
}

}  // namespace lamina
