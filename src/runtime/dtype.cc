#include "lamina/dtype.h"

#include <array>

namespace lamina {
namespace {

struct Facts {
  std::string_view name;
  int64_t size;
  bool floating;
};

const Facts& FactsOf(DType dtype) {
  static constexpr std::array<Facts, 7> kInEnumOrder{{{"fp32", 4, true},
                                                      {"fp64", 8, true},
                                                      {"fp16", 2, true},
                                                      {"bf16", 2, true},
                                                      {"int32", 4, false},
                                                      {"int64", 8, false},
                                                      {"uint8", 1, false}}};
  return kInEnumOrder.at(static_cast<size_t>(dtype));
}

}  // namespace

int64_t SizeOf(DType dtype) { return FactsOf(dtype).size; }
bool IsFloating(DType dtype) { return FactsOf(dtype).floating; }
std::string_view NameOf(DType dtype) { return FactsOf(dtype).name; }

}  // namespace lamina
