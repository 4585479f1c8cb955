// Between a Hugging Face model's tensors and Lamina's params, one at a time.
#pragma once

#include <set>

#include "interop/huggingface/architecture.h"
#include "interop/huggingface/source.h"
#include "model/safetensors.h"

namespace lamina::huggingface {

// The tensors of model.safetensors, or of its shards.
class StoredWeights {
 public:
  // Reads only the headers. Both must outlast it.
  StoredWeights(Source& source, const Architecture& architecture);

  bool Has(const Weight& weight) const;
  // Adds the param to params(), in the type in which it is stored. Throws Error if a tensor is
  // missing or has another shape.
  void Take(const Weight& weight);
  // Throws Error if a tensor is left over that the architecture does not explain. Returns the names
  // of those that it does.
  std::vector<std::string> CheckRest() const;

  LazyTensors params() const;

 private:
  void AddFile(const std::filesystem::path& path);
  // Its name in the files, or an empty one.
  std::string NameOf(const std::string& tensor) const;
  Blob ReadTensor(const std::string& name) const;
  Blob ReadParam(const std::string& param) const;

  const Architecture* architecture_;
  std::vector<LazyTensorFile> files_;
  std::map<std::string, size_t> file_of_;
  std::set<std::string> taken_;
  std::map<std::string, Weight> weights_;  // By param.
  std::map<std::string, BlobSpec> specs_;
};

// The tensors, in fp32, that these params are stored as. `without_prefix` is taken off their names.
// Throws Error if a param is missing or has another shape.
LazyTensors TensorsOf(const NamedBlobs& params, const std::vector<Weight>& weights,
                      const std::string& without_prefix);

}  // namespace lamina::huggingface
