#include "model/safetensors.h"

#include <algorithm>
#include <array>
#include <memory>
#include <nlohmann/json.hpp>
#include <string_view>
#include <vector>

#include "base/align.h"
#include "base/digest.h"
#include "base/fail.h"
#include "base/file.h"
#include "base/text.h"

namespace lamina {
namespace {

using Json = nlohmann::json;

constexpr std::array<std::string_view, 7> kTypeNames{"F32", "F64", "F16", "BF16",
                                                     "I32", "I64", "U8"};
constexpr int64_t kLengthBytes = 8;
constexpr uint64_t kLongestHeader = 100'000'000;  // The format's own limit.

// Before parsing, which takes some tens of bytes for each value.
void RequireModest(std::string_view json) {
  constexpr int kDeepest = 3;
  constexpr int64_t kMostValues = 8'000'000;
  int64_t depth = 0;
  int64_t values = 0;
  bool quoted = false;
  for (size_t at = 0; at < json.size(); ++at) {
    const char c = json[at];
    quoted = quoted != (c == '"');
    if (quoted) {
      at += c == '\\' ? 1 : 0;
    } else if (c == ',' && ++values > kMostValues) {
      Fail("its header has over {} values", FormatCount(kMostValues));
    } else if ((c == '{' || c == '[') && ++depth > kDeepest) {
      Fail("its header is damaged: it is nested too deeply");
    } else if (c == '}' || c == ']') {
      --depth;
    }
  }
}

Json ReadHeader(const InputFile& file, int64_t& data_offset) {
  if (file.size() == 0) Fail("the file is empty");
  uint64_t length = 0;
  if (file.size() > kLengthBytes) file.ReadAt(0, &length, kLengthBytes);
  if (length == 0 || length > kLongestHeader)
    Fail("this is not a safetensors file, or it is damaged");
  data_offset = kLengthBytes + static_cast<int64_t>(length);
  if (data_offset > file.size()) Fail("the file is damaged, or cut short inside its header");

  const std::string text = file.Text(kLengthBytes, data_offset - kLengthBytes);
  RequireModest(text);
  Json header = Json::parse(text, nullptr, false);
  // The parser takes a zero byte for the end of the text.
  if (!header.is_object() || text.find('\0') != std::string::npos) {
    Fail("its header is damaged: it is not a JSON object");
  }
  return header;
}

LazyTensorFile Open(const std::filesystem::path& path) {
  const auto shared = std::make_shared<const InputFile>(path);
  const InputFile& file = *shared;
  int64_t data_offset = 0;
  const Json header = ReadHeader(file, data_offset);
  const int64_t data_bytes = file.size() - data_offset;
  int64_t claimed = 0;
  LazyTensorFile result;
  std::map<std::string, std::pair<BlobSpec, int64_t>> places;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") {
      if (!entry.is_null()) entry.get_to(result.metadata);
      continue;
    }
    const auto [begin, end] = entry.at("data_offsets").get<std::array<int64_t, 2>>();
    if (begin < 0 || end < begin) Fail("its header is damaged at tensor \"{}\"", name);
    // Adding the sizes up keeps tensors that overlap from taking more memory than the file has
    // bytes.
    claimed += std::min(end - begin, file.size());
    if (end > data_bytes || claimed > data_bytes) {
      Fail("the file is cut short or damaged: its {} bytes do not hold tensor \"{}\"",
           FormatCount(file.size()), name);
    }
    const auto* type =
        std::find(kTypeNames.begin(), kTypeNames.end(), entry.at("dtype").get<std::string>());
    if (type == kTypeNames.end()) {
      result.skipped[name] = entry.at("dtype");
      continue;
    }
    const BlobSpec spec{Shape(entry.at("shape").get<std::vector<int64_t>>()),
                        static_cast<DType>(type - kTypeNames.begin())};
    if (spec.bytes() != end - begin) {
      Fail("its header is damaged: tensor \"{}\" is {} {}, and has {} bytes", name,
           NameOf(spec.dtype), spec.shape.ToString(), end - begin);
    }
    result.tensors.specs[name] = spec;
    places[name] = {spec, data_offset + begin};
  }
  if (claimed != data_bytes) Fail("the file is damaged: it has bytes that belong to no tensor");
  result.tensors.read = [path, shared, places = std::move(places)](const std::string& name) {
    return At(path.string(), [&] {
      const auto& [spec, offset] = places.at(name);
      Blob blob(spec);
      shared->ReadAt(offset, blob.raw(), blob.bytes());
      return blob;
    });
  };
  return result;
}

}  // namespace

LazyTensors AsLazy(const NamedBlobs& tensors) {
  LazyTensors lazy{{}, [&tensors](const std::string& name) { return tensors.at(name); }};
  for (const auto& [name, blob] : tensors) lazy.specs[name] = blob.spec();
  return lazy;
}

LazyTensorFile OpenSafetensors(const std::filesystem::path& path) {
  return At(path.string(), [&] {
    try {
      return Open(path);
    } catch (const Json::exception& error) {
      Fail("its header is damaged ({})", error.what());
    }
  });
}

TensorFile ReadSafetensors(const std::filesystem::path& path) {
  LazyTensorFile lazy = OpenSafetensors(path);
  TensorFile file{{}, std::move(lazy.metadata), std::move(lazy.skipped)};
  for (const auto& [name, spec] : lazy.tensors.specs) file.tensors[name] = lazy.tensors.read(name);
  return file;
}

void WriteSafetensors(const std::filesystem::path& path, const TensorFile& file) {
  StreamSafetensors(path, {AsLazy(file.tensors), file.metadata});
}

void StreamSafetensors(const std::filesystem::path& path, const LazyTensorFile& file) {
  // The widest types go first, so that every tensor is aligned for readers that map the file.
  std::vector<const std::pair<const std::string, BlobSpec>*> order;
  for (const auto& tensor : file.tensors.specs) order.push_back(&tensor);
  std::stable_sort(order.begin(), order.end(), [](const auto* a, const auto* b) {
    return SizeOf(a->second.dtype) > SizeOf(b->second.dtype);
  });
  Json header = Json::object();
  if (!file.metadata.empty()) header["__metadata__"] = file.metadata;
  int64_t offset = 0;
  for (const auto* tensor : order) {
    const BlobSpec& spec = tensor->second;
    header[tensor->first] = {{"dtype", kTypeNames.at(static_cast<size_t>(spec.dtype))},
                             {"shape", spec.shape.dims()},
                             {"data_offsets", {offset, offset + spec.bytes()}}};
    offset += spec.bytes();
  }
  std::string text = header.dump();
  text.resize(RoundUp(std::ssize(text), kLengthBytes), ' ');
  const uint64_t length = text.size();
  if (length > kLongestHeader)
    FailRun("cannot write {}: its header would be over the format's 100 MB", path.string());

  AtomicFile out(path);
  out.Write({reinterpret_cast<const char*>(&length), sizeof length});
  out.Write(text);
  for (const auto* tensor : order) out.Write(RawBytes(file.tensors.read(tensor->first)));
  out.Commit();
}

}  // namespace lamina
