#pragma once

#include "fit/fit.h"

namespace lamina::fit {

// `fit --from`: imports the request's model, fine-tunes it on a table's texts or a folder of
// images, and scores it. `stop` is as for Fit.
FitResult FineTune(const FitRequest& request,
                   const std::function<const std::atomic<bool>*()>& stop);

}  // namespace lamina::fit
