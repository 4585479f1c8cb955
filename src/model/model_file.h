// Lamina's own safetensors files: models, and checkpoints, which are models with more in them.
// docs/files.md gives the format.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "lamina/error.h"
#include "lamina/job.h"
#include "model/safetensors.h"

namespace lamina {

inline constexpr int kFormatVersion = 1;

// The file is not damaged: a later Lamina wrote it.
class NewerFormat : public Error {
 public:
  using Error::Error;
};

struct ModelFile {
  Job job;
  int64_t step = 0;
  NamedBlobs tensors{};
  std::map<std::string, std::string> notes{};  // More metadata.
};

void WriteModel(const std::filesystem::path& path, const ModelFile& model);
// The same with `tensors` in place of the model's. Each is read twice, first for the checksum.
void StreamModel(const std::filesystem::path& path, const ModelFile& model, LazyTensors tensors);
// Throws Error, naming the path, unless the file is a whole model.
ModelFile ReadModel(const std::filesystem::path& path);

// Gives every input layer that version of the rules for reading images; see ImageProto's `rules`.
void SetImageRules(JobProto& job, int rules);

// Throws Error, naming them, unless the layer types that the model has from plugins are registered.
void RequirePlugins(const ModelFile& model);

// Any safetensors file. One of Lamina's must be whole.
TensorFile ReadTensors(const std::filesystem::path& path);

// Copies the tensor of that name, which must be there and have as many elements.
void FillFrom(const NamedBlobs& tensors, const std::string& name, const Blob& into);
// The same for every param.
void FillParams(const ParamStore& params, const NamedBlobs& tensors);

}  // namespace lamina
