#include "interop/singa/kv_file.h"

#include <cstring>

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "proto/singa.pb.h"

namespace lamina {

Record ParseRecord(std::string_view bytes) {
  singa::Record parsed;
  if (!parsed.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
    Fail("it is not one of SINGA's records, or it is damaged");
  const singa::Record& record = parsed.has_image() ? parsed.image() : parsed;
  const bool floats = !record.data().empty();
  const int64_t count = floats ? record.data_size() : std::ssize(record.pixel());
  double claimed = record.shape().empty() ? -1 : 1;
  for (const int32_t extent : record.shape()) claimed *= std::max(extent, 0);
  const bool shaped = count > 0 && claimed == static_cast<double>(count);
  const Blob values(shaped
                        ? Shape(std::vector<int64_t>(record.shape().begin(), record.shape().end()))
                        : Shape{count},
                    floats ? DType::kFloat32 : DType::kUInt8);
  Cpu().Copy(values.raw(),
             floats ? static_cast<const void*>(record.data().data()) : record.pixel().data(),
             values.bytes());
  return {values, record.has_label() ? std::optional(record.label()) : std::nullopt};
}

std::string KvTuple(std::string_view key, const Record& record) {
  singa::Record message;
  for (const int64_t extent : record.values.shape().dims())
    message.add_shape(static_cast<int32_t>(extent));
  if (record.label) message.set_label(*record.label);
  if (record.values.dtype() == DType::kUInt8) {
    message.set_pixel(record.values.raw(), record.values.size());
  } else {
    const std::vector<float> values = record.values.ToVector<float>();
    message.mutable_data()->Add(values.begin(), values.end());
  }
  const std::string value = message.SerializeAsString();
  std::string tuple;
  for (const std::string_view part : {key, std::string_view(value)}) {
    const uint64_t length = part.size();
    tuple.append(reinterpret_cast<const char*>(&length), sizeof length).append(part);
  }
  return tuple;
}

KvFile::KvFile(const std::filesystem::path& path)
    : path_(path), file_(At(path_, [&] { return InputFile(path); })) {
  Index();
  if (values_.empty()) Fail("{}: it holds no records", path_);
}

void KvFile::Index() {
  constexpr uint64_t kLongestPart = 1 << 30;
  constexpr int64_t kWindow = 1 << 14;
  std::string window;
  int64_t window_start = 0;
  int64_t at = 0;
  // Steps over one key or value, and returns its length.
  const auto next = [&] {
    uint64_t length = 0;
    if (at + int64_t{sizeof length} > window_start + std::ssize(window))
      window = file_.Text(window_start = at, kWindow);
    const bool whole = window.size() >= at - window_start + sizeof length;
    if (whole) std::memcpy(&length, &window[at - window_start], sizeof length);
    at += sizeof length;
    if (length > kLongestPart)
      Fail("{}: this is no kvfile, or it is damaged here", PlaceOf(size()));
    if (!whole || static_cast<int64_t>(length) > file_.size() - at)
      Fail("{}: the file is cut short inside it", PlaceOf(size()));
    at += static_cast<int64_t>(length);
    return static_cast<int64_t>(length);
  };
  while (at < file_.size()) {
    next();
    const int64_t bytes = next();
    if (bytes == 0) {
      if (at < file_.size())
        Warn("{}: it is empty, which ends the file; {} after it are not read", PlaceOf(size()),
             FormatBytes(file_.size() - at));
      return;
    }
    values_.push_back({at - bytes, bytes});
    longest_ = std::max(longest_, bytes);
  }
}

Record KvFile::Read(int64_t index) const {
  std::string bytes(values_[index].bytes, '\0');
  return At(PlaceOf(index), [&] {
    file_.ReadAt(values_[index].offset, bytes.data(), std::ssize(bytes));
    return ParseRecord(bytes);
  });
}

std::string KvFile::PlaceOf(int64_t index) const {
  return fmt::format("{}: record {} (index {})", path_, index + 1, index);
}

}  // namespace lamina
