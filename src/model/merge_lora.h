#pragma once

#include "model/model_file.h"

namespace lamina {

// Adds the changes that LoRA has learned to their weights, and takes its layers out of the job,
// which must be validated. A model without LoRA stays as it is.
void MergeLora(ModelFile& model);

// The model as it is to be saved: merged if its job asks for that.
ModelFile MergedIfAsked(ModelFile model);

}  // namespace lamina
