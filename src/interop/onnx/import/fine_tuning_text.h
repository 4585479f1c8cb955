#pragma once

#include "interop/onnx/import/trace.h"
#include "model/imported.h"

namespace lamina::importing {

// The job that fine-tunes the net, with comments that say what to change.
std::string FineTuningText(const TracedNet& net, const std::string& name,
                           const ImportOptions& options);

// Calls the layer that scores the classes "logits", if it is one whose width can be changed.
void NameLogits(TracedNet& net);

}  // namespace lamina::importing
