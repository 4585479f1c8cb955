#include "interop/singa/checkpoint.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <charconv>

#include "base/fail.h"
#include "base/file.h"
#include "base/text.h"
#include "ops/copy.h"
#include "proto/singa.pb.h"

namespace lamina {
namespace {

// SINGA kept filters as matrices, and some vectors with extents of 1 around them.
Shape AsMatrix(const Shape& shape) {
  std::vector<int64_t> dims = shape.dims();
  if (dims.size() == 4 && dims[0] > 1) return {dims[0], shape.row_size()};
  if (dims.size() != 2) std::erase(dims, 1);
  return dims.size() < 2 ? Shape{shape.size(), 1} : Shape(dims);
}

bool Fits(const Shape& stored, const Shape& shape) {
  const Shape matrix = AsMatrix(stored);
  const bool both_vectors =
      matrix.rank() == 2 && std::min(matrix[0], matrix[1]) == 1 && AsMatrix(shape)[-1] == 1;
  return stored.size() == shape.size() && (matrix == AsMatrix(shape) || both_vectors);
}

// Before parsing, which takes some tens of bytes for each tensor, however short it is.
void RequireFewTensors(const std::string& bytes) {
  constexpr int64_t kMostTensors = 1'000'000;
  constexpr int64_t kFieldsOfEach = 4;
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()),
                                               static_cast<int>(bytes.size()));
  for (int64_t fields = 0;
       google::protobuf::internal::WireFormatLite::SkipField(&input, input.ReadTag()); ++fields) {
    if (fields > kMostTensors * kFieldsOfEach)
      Fail("it has over {} tensors, or it is damaged", FormatCount(kMostTensors));
  }
}

}  // namespace

bool IsSingaCheckpoint(const std::filesystem::path& path) {
  constexpr size_t kOpeningBrace = 8;  // Of a safetensors file.
  const std::string head =
      At(path.string(), [&] { return InputFile(path).Text(0, kOpeningBrace + 1); });
  if (head.empty()) return AsWorkersFile(path).has_value();
  const bool safetensors =
      head.size() > kOpeningBrace && head[kOpeningBrace] == '{' && head[kOpeningBrace - 1] == 0;
  return !safetensors && (head[0] == 0x18 || head[0] == 0x22);  // A version, or a name.
}

std::map<std::string, Blob> ReadSingaCheckpoint(const std::filesystem::path& path) {
  const std::string bytes = ReadText(path, INT32_MAX);
  At(path.string(), [&] { RequireFewTensors(bytes); });
  singa::Checkpoint file;
  if (!file.ParseFromString(bytes) || file.name_size() != file.blob_size() ||
      (file.name().empty() && file.version_size() > 0)) {
    Fail("{}: this checkpoint of SINGA's is damaged or cut short", path.string());
  }
  std::map<std::string, Blob> tensors;
  for (int i = 0; i < file.name_size(); ++i) {
    const std::string name = file.name(i).substr(file.name(i).starts_with("0#") ? 2 : 0);
    const singa::Tensor& stored = file.blob(i);
    tensors[name] = At(fmt::format("{}: its tensor \"{}\"", path.string(), name), [&] {
      return Blob::From(Shape(std::vector<int64_t>(stored.shape().begin(), stored.shape().end())),
                        std::vector<float>(stored.data().begin(), stored.data().end()));
    });
  }
  return tensors;
}

std::optional<WorkersFile> AsWorkersFile(const std::string& path) {
  constexpr std::string_view kWorker = "-worker";
  const size_t at = path.rfind(kWorker);
  int64_t worker = -1;
  const char* end = path.data() + path.size();
  if (at == std::string::npos ||
      std::from_chars(path.data() + at + kWorker.size(), end, worker).ptr != end || worker < 0)
    return std::nullopt;
  return WorkersFile{path.substr(0, at), worker};
}

std::optional<Blob> Assemble(const std::vector<Blob>& parts, const Shape& shape) {
  if (Fits(parts[0].shape(), shape)) return parts[0].Reshaped(shape);  // Any others are copies.
  const Shape whole = AsMatrix(shape);
  if (parts.size() == 1 || whole.rank() != 2) return std::nullopt;
  // Outputs were divided, which are a matrix's rows unless it is transposed.
  const auto agrees = [&](int axis) {
    return std::ranges::all_of(
        parts, [&](const Blob& part) { return AsMatrix(part.shape())[axis] == whole[axis]; });
  };
  const int64_t rows = agrees(1) ? 1 : whole[0];
  int64_t total = 0;
  for (const Blob& part : parts) total += part.size();
  if (total != shape.size() || (!agrees(1) && !agrees(0))) return std::nullopt;
  Blob joined(shape);
  int64_t at = 0;
  for (const Blob& part : parts) {
    const int64_t width = part.size() / rows;
    RunOp(CopyRunsOp{{rows, width, width, total / rows}, part, ElementsFrom(joined, at)});
    at += width;
  }
  return joined;
}

}  // namespace lamina
