#include "optim/state_buffer.h"

#include <utility>

namespace lamina {

NamedBlobs StateBuffer::Parts(const ParamStore& params) const {
  if (layout == Layout::kWhole) return {{"", blob}};
  if (layout == Layout::kValues) return params.Named(blob);
  NamedBlobs parts;
  for (const Param& param : params.params()) {
    if (param.has_optimizer_state()) parts[param.name] = ParamStore::Slice(blob, param);
  }
  return parts;
}

NamedBlobs CheckpointTensors(const std::vector<StateBuffer>& buffers, const ParamStore& params) {
  NamedBlobs tensors;
  for (const StateBuffer& buffer : buffers) {
    for (auto& [name, part] : buffer.Parts(params)) tensors[buffer.key + name] = std::move(part);
  }
  return tensors;
}

}  // namespace lamina
