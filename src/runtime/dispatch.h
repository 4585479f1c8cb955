// From a DType to a template argument.
#pragma once

#include <string>

#include "lamina/dtype.h"
#include "lamina/error.h"

namespace lamina {

// Calls `work.operator()<T>()` for the one of `Types` that `dtype` stands for.
template <class... Types, class Work>
void Dispatch(DType dtype, const Work& work) {
  if (((dtype == DTypeOf<Types>() && (work.template operator()<Types>(), true)) || ...)) return;
  std::string known;
  ((known += (known.empty() ? "" : ", ") + std::string(NameOf(DTypeOf<Types>()))), ...);
  throw Error("there is no kernel for " + std::string(NameOf(dtype)) + ", only for " + known);
}

// The types in which whole jobs run.
template <class Work>
void DispatchFullPrecision(DType dtype, const Work& work) {
  Dispatch<float, double>(dtype, work);
}
inline bool IsFullPrecision(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat64;
}

// The master dtype: the type of params and of data, in a job that computes in `dtype`.
inline DType MasterType(DType dtype) { return dtype == DType::kFloat64 ? dtype : DType::kFloat32; }

template <class Work>
void DispatchFloating(DType dtype, const Work& work) {
  Dispatch<float, double, Float16, BFloat16>(dtype, work);
}

template <class Work>
void DispatchTraceable(DType dtype, const Work& work) {
  Dispatch<float, double, Float16, BFloat16, int32_t, int64_t>(dtype, work);
}

template <class Work>
void DispatchAny(DType dtype, const Work& work) {
  Dispatch<float, double, Float16, BFloat16, int32_t, int64_t, uint8_t>(dtype, work);
}

}  // namespace lamina
