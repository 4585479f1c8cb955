#include "interop/huggingface/weights.h"

#include <algorithm>

#include "base/digest.h"
#include "base/fail.h"
#include "runtime/dispatch.h"
#include "runtime/finite.h"

namespace lamina::huggingface {
namespace {

constexpr const char* kSingleFile = "model.safetensors";
constexpr const char* kShardIndex = "model.safetensors.index.json";

std::set<std::string> ShardNames(Source& source) {
  const std::optional<std::string> text = source.Text(kShardIndex);
  if (!text) {
    Fail(
        "it has neither {} nor {}. Lamina does not read pytorch_model.bin, which is a Python "
        "pickle; `transformers` converts one with from_pretrained and save_pretrained",
        kSingleFile, kShardIndex);
  }
  Config index(kShardIndex, ParseJson(kShardIndex, *text), {});
  std::set<std::string> names;
  for (const Json& name : index.Get("weight_map")) {
    if (!name.is_string()) index.Refuse("weight_map", "must give each tensor's file");
    names.insert(name.get<std::string>());
  }
  return names;
}

std::string WithoutPrefix(const std::string& prefix, const std::string& name) {
  return name.starts_with(prefix) ? name.substr(prefix.size()) : name;
}

// Checkpoints that came from TensorFlow have other names for a layer norm's params.
std::string InTensorFlowsWords(const std::string& name) {
  const std::string module = name.substr(0, name.rfind('.'));
  if (!module.ends_with("LayerNorm")) return name;
  return module + (name.ends_with(".weight") ? ".gamma" : ".beta");
}

// It works in bands of rows, so that the cache holds what it reads.
Blob Transposed(const Blob& matrix) {
  constexpr int64_t kBand = 16;
  const int64_t rows = matrix.shape()[0];
  const int64_t columns = matrix.shape()[1];
  Blob result({columns, rows}, matrix.dtype());
  DispatchFloating(matrix.dtype(), [&]<class T>() {
    const T* from = matrix.data<T>();
    T* to = result.data<T>();
    for (int64_t first = 0; first < rows; first += kBand) {
      for (int64_t column = 0; column < columns; ++column) {
        for (int64_t row = first; row < std::min(first + kBand, rows); ++row)
          to[column * rows + row] = from[row * columns + column];
      }
    }
  });
  return result;
}

}  // namespace

StoredWeights::StoredWeights(Source& source, const Architecture& architecture)
    : architecture_(&architecture) {
  if (const auto whole = source.Find(kSingleFile)) {
    AddFile(*whole);
    return;
  }
  for (const std::string& name : ShardNames(source)) {
    const auto shard = source.Find(name);
    if (!shard) Fail("it lacks {}, which {} names", name, kShardIndex);
    AddFile(*shard);
  }
}

void StoredWeights::AddFile(const std::filesystem::path& path) {
  const LazyTensorFile& file = files_.emplace_back(OpenSafetensors(path));
  const auto add = [&](const std::string& name) {
    if (!file_of_.emplace(name, files_.size() - 1).second)
      Fail("two of its shards have the tensor \"{}\"", name);
  };
  for (const auto& [name, spec] : file.tensors.specs) add(name);
  for (const auto& [name, type] : file.skipped) add(name);
}

std::string StoredWeights::NameOf(const std::string& tensor) const {
  for (const std::string& name : {tensor, WithoutPrefix(architecture_->prefix, tensor)}) {
    if (file_of_.contains(name)) return name;
    if (file_of_.contains(InTensorFlowsWords(name))) return InTensorFlowsWords(name);
  }
  return "";
}

bool StoredWeights::Has(const Weight& weight) const {
  return !NameOf(weight.tensors[0].name).empty();
}

void StoredWeights::Take(const Weight& weight) {
  std::set<DType> types;
  for (const auto& [wanted, shape] : weight.tensors) {
    const std::string name = NameOf(wanted);
    if (name.empty()) Fail("its weights lack the tensor \"{}\"", wanted);
    const LazyTensorFile& file = files_[file_of_.at(name)];
    const auto found = file.tensors.specs.find(name);
    if (found == file.tensors.specs.end() || !IsFloating(found->second.dtype)) {
      Fail("its tensor \"{}\" is of type {}, and Lamina reads F32, F16, BF16 and F64", name,
           file.skipped.contains(name) ? file.skipped.at(name)
                                       : lamina::NameOf(found->second.dtype));
    }
    if (found->second.shape != shape) {
      Fail("its tensor \"{}\" is {}, and by config.json it must be {}", name,
           found->second.shape.ToString(), shape.ToString());
    }
    types.insert(found->second.dtype);
    taken_.insert(name);
  }
  weights_[weight.param] = weight;
  specs_[weight.param] = {weight.shape, types.size() == 1 ? *types.begin() : DType::kFloat32};
}

std::vector<std::string> StoredWeights::CheckRest() const {
  std::vector<std::string> spare;
  for (const auto& [name, file] : file_of_) {
    if (taken_.contains(name)) continue;
    if (architecture_->tied && name == "lm_head.weight" &&
        files_[file].tensors.specs.contains(name)) {
      if (RawBytes(ReadTensor(name)) == RawBytes(ReadParam("embed.weight"))) continue;
      Fail("tie_word_embeddings is true, and its tensor \"{}\" differs from the embedding", name);
    }
    const auto explains = [&, &own = name](const std::string& part) {
      return own.find(part) != std::string::npos;
    };
    if (std::ranges::none_of(architecture_->spare, explains))
      Fail("it has the tensor \"{}\", for which the net in config.json has no place", name);
    spare.push_back(name);
  }
  return spare;
}

Blob StoredWeights::ReadTensor(const std::string& name) const {
  return files_[file_of_.at(name)].tensors.read(name);
}

Blob StoredWeights::ReadParam(const std::string& param) const {
  const Weight& weight = weights_.at(param);
  const auto read = [&](const Weight::Tensor& tensor) {
    Blob values = ReadTensor(NameOf(tensor.name));
    if (FirstNonFinite(values))
      Fail("its tensor \"{}\" holds values that are not finite", tensor.name);
    return values;
  };
  if (weight.transposed) return Transposed(read(weight.tensors[0]));
  if (weight.tensors.size() == 1) return read(weight.tensors[0]).Reshaped(weight.shape);
  Blob joined(specs_.at(param));
  for (int64_t row = 0; const Weight::Tensor& tensor : weight.tensors) {
    joined.Rows(row, tensor.shape[0]).CopyFrom(read(tensor).As(joined.dtype()));
    row += tensor.shape[0];
  }
  return joined;
}

LazyTensors StoredWeights::params() const {
  return {specs_, [this](const std::string& param) { return ReadParam(param); }};
}

LazyTensors TensorsOf(const NamedBlobs& params, const std::vector<Weight>& weights,
                      const std::string& without_prefix) {
  LazyTensors tensors;
  std::map<std::string, std::pair<Blob, bool>> views;  // And whether each is to be transposed.
  for (const Weight& weight : weights) {
    const auto found = params.find(weight.param);
    if (found == params.end()) Fail("it has no param \"{}\"", weight.param);
    const Blob& param = found->second;
    if (param.shape() != weight.shape) {
      Fail("its param \"{}\" is {}, and the imported net's is {}", weight.param,
           param.shape().ToString(), weight.shape.ToString());
    }
    for (int64_t offset = 0; const auto& [whole_name, shape] : weight.tensors) {
      const std::string name = WithoutPrefix(without_prefix, whole_name);
      const Blob view = weight.transposed ? param : param.View({shape, param.dtype()}, offset);
      tensors.specs[name] = {shape};
      views[name] = {view, weight.transposed};
      offset += view.bytes();
    }
  }
  tensors.read = [views = std::move(views)](const std::string& name) {
    const auto& [view, transposed] = views.at(name);
    return (transposed ? Transposed(view) : view).As(DType::kFloat32);
  };
  return tensors;
}

}  // namespace lamina::huggingface
