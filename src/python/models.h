#pragma once

#include "model/model_runner.h"
#include "python/bindings.h"

namespace lamina::python {

// A model's file, and its net on one device.
struct Model {
  // It needs no GIL.
  Model(ModelFile model, const PredictOptions& options)
      : file(std::move(model)),
        device(OpenDevice(options.device).name()),
        runner(file, {device, options.layer, options.overrides}, ModelRunner::Heads::kAll) {}

  ModelFile file;
  std::string device;
  ModelRunner runner;
};

}  // namespace lamina::python
