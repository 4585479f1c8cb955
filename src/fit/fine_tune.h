#pragma once

#include "fit/fit.h"
#include "model/imported.h"

namespace lamina::fit {

inline constexpr const char* kUsualImageModel = "timm/resnet18.a1_in1k";

// `fit --from`: imports the request's model, fine-tunes it on a table's texts or a folder of
// images, and scores it. `stop` is as for Fit.
FitResult FineTune(const FitRequest& request, ImportFunction* import,
                   const std::function<const std::atomic<bool>*()>& stop);

}  // namespace lamina::fit
