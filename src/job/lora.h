// LoRA (Hu et al., 2021) freezes a weight W, and learns a change of low rank: y = W x + s B A x.
// A job's `lora` is rewritten into ordinary layers. An inner product "fc" becomes
//
//   fc.input                               a view of its source
//   fc.base                                itself, frozen, and with its params' names
//   fc.lora_a -> fc.lora_scale -> fc.lora_b
//   fc                                     the sum of fc.base and fc.lora_b
//
// Of `lora` itself only `merge` is then left, so rewriting the job again changes nothing.
#pragma once

#include <string>
#include <vector>

#include "lamina/job.h"

namespace lamina {

// The names of a change's params.
struct LoraChange {
  std::string weight, a, b;
  double scale;
  bool transposed;  // The weight is [in, out].
};

// Undoes the rewriting, and returns the changes that the job then lacks.
std::vector<LoraChange> RemoveLora(Job& job);

}  // namespace lamina
