#include "interop/onnx/import/onnx_file.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <map>

#include "base/fail.h"
#include "base/file.h"
#include "base/text.h"
#include "base/unicode.h"
#include "lamina/blob.h"
#include "lamina/device.h"

namespace lamina::importing {
namespace {

using Stored = onnx::TensorProto;

template <class T>
std::vector<double> Widened(std::string_view bytes) {
  std::vector<T> narrow(bytes.size() / sizeof(T));
  std::ranges::copy(bytes.substr(0, narrow.size() * sizeof(T)),
                    reinterpret_cast<char*>(narrow.data()));
  return {narrow.begin(), narrow.end()};
}

template <DType kType>
std::vector<double> WidenedHalves(std::string_view bytes) {
  const Blob halves({std::ssize(bytes) / 2}, kType);
  std::ranges::copy(bytes.substr(0, halves.bytes()), static_cast<char*>(halves.raw()));
  return halves.ToVector<double>();
}

struct ElementType {
  int64_t bytes;
  bool integer;
  std::vector<double> (*widen)(std::string_view);
};

const ElementType& ElementTypeOf(int64_t type) {
  static const std::map<int64_t, ElementType> kTypes{
      {Stored::FLOAT, {4, false, Widened<float>}},
      {Stored::DOUBLE, {8, false, Widened<double>}},
      {Stored::FLOAT16, {2, false, WidenedHalves<DType::kFloat16>}},
      {Stored::BFLOAT16, {2, false, WidenedHalves<DType::kBFloat16>}},
      {Stored::BOOL, {1, true, Widened<uint8_t>}},
      {Stored::UINT8, {1, true, Widened<uint8_t>}},
      {Stored::INT8, {1, true, Widened<int8_t>}},
      {Stored::UINT16, {2, true, Widened<uint16_t>}},
      {Stored::INT16, {2, true, Widened<int16_t>}},
      {Stored::INT32, {4, true, Widened<int32_t>}},
      {Stored::INT64, {8, true, Widened<int64_t>}}};
  const auto found = kTypes.find(type);
  if (found != kTypes.end()) return found->second;
  const std::string name = Stored::DataType_Name(static_cast<int>(type));
  Fail("Lamina does not read elements of the type {}", name.empty() ? std::to_string(type) : name);
}

// Those of a tensor that has no raw data.
std::vector<double> ListedValues(const Stored& tensor, const ElementType& type) {
  const auto all = [](const auto& field) {
    return std::vector<double>(field.begin(), field.end());
  };
  if (tensor.data_type() == Stored::FLOAT) return all(tensor.float_data());
  if (tensor.data_type() == Stored::DOUBLE) return all(tensor.double_data());
  if (tensor.data_type() == Stored::INT64) return all(tensor.int64_data());
  if (type.integer) return all(tensor.int32_data());
  const std::vector<uint16_t> bits(tensor.int32_data().begin(), tensor.int32_data().end());
  return type.widen({reinterpret_cast<const char*>(bits.data()), 2 * bits.size()});
}

}  // namespace

bool IsGeneratedName(const std::string& name) {
  return name.starts_with("onnx::") || name.starts_with("val_") || name.starts_with('/') ||
         name.find_first_not_of("0123456789") == std::string::npos;
}

bool IsIntegerType(int64_t type) { return ElementTypeOf(type).integer; }

OnnxFile::OnnxFile(const std::filesystem::path& path) : path_(path) {
  constexpr int64_t kOldestOpset = 7;
  const InputFile file(path);
  if (file.size() > INT32_MAX) {
    Fail("it is {}, and an ONNX file has at most 2 GiB; larger weights go into external data",
         FormatBytes(file.size()));
  }
  if (!model_.ParseFromFileDescriptor(file.fd()) || graph().output().empty())
    Fail("it is not an ONNX model, or it is damaged or cut short");
  for (const onnx::OperatorSetIdProto& set : model_.opset_import()) {
    if (set.domain().empty() || set.domain() == "ai.onnx") opset_ = set.version();
  }
  if (opset_ < kOldestOpset)
    Fail("its opset is {}, and Lamina reads {} and later", opset_, kOldestOpset);
  if (graph().sparse_initializer_size() > 0) Fail("Lamina does not read its sparse initializers");
}

Constant OnnxFile::Read(const Stored& tensor) const {
  return At(fmt::format("tensor \"{}\"", MendUtf8(tensor.name())), [&] {
    const Shape shape(Dims(tensor.dims().begin(), tensor.dims().end()));
    const ElementType& type = ElementTypeOf(tensor.data_type());
    if (shape.size() > Cpu().AvailableBytes() / 16)
      Fail("its shape is {}, which is too large for this machine's memory", shape.ToString());
    const bool external = tensor.data_location() == Stored::EXTERNAL;
    return Constant(shape,
                    external ? type.widen(ExternalBytes(tensor, shape.size() * type.bytes))
                    : tensor.has_raw_data() ? type.widen(tensor.raw_data())
                                            : ListedValues(tensor, type),
                    IsGeneratedName(tensor.name()) ? "" : tensor.name());
  });
}

std::string OnnxFile::ExternalBytes(const Stored& tensor, int64_t bytes) const {
  namespace fs = std::filesystem;
  std::map<std::string, std::string> entries;
  for (const auto& entry : tensor.external_data()) entries[entry.key()] = entry.value();
  const auto number = [&](const char* key, int64_t usual) {
    if (!entries.contains(key)) return usual;
    const std::string& text = entries[key];
    int64_t value = -1;
    if (std::from_chars(text.data(), text.data() + text.size(), value).ptr !=
            text.data() + text.size() ||
        value < 0)
      Fail("the {} of its external data is \"{}\"", key, MendUtf8(text));
    return value;
  };
  const fs::path location = entries["location"];
  // Links are followed. In the hub's cache, the model and its data are links into one folder.
  std::error_code error;
  const fs::path folder = fs::absolute(path_).parent_path();
  const fs::path real = fs::weakly_canonical(folder / location, error);
  const auto lies_in = [&](const fs::path& parent) {
    return !error && std::ranges::mismatch(parent, real).in1 == parent.end();
  };
  if (location.empty() || location.is_absolute() || std::ranges::count(location, "..") > 0 ||
      !(lies_in(fs::canonical(folder)) || lies_in(fs::canonical(path_).parent_path()))) {
    Fail("its data is in \"{}\", and external data must lie in the model's own folder",
         MendUtf8(location.string()));
  }
  return At(MendUtf8(location.string()), [&] {
    const InputFile file(real);
    const int64_t offset = number("offset", 0);
    if (number("length", bytes) != bytes || offset > file.size() - bytes)
      Fail("it does not hold the tensor's {} at the offset {}", Plural(bytes, "byte"), offset);
    return file.Text(offset, bytes);
  });
}

}  // namespace lamina::importing
