#include "data/cifar.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/fail.h"
#include "base/text.h"
#include "data/array_file.h"

namespace lamina {
namespace {

constexpr int64_t kPixels = 3 * 32 * 32;

// A file that could hold either is CIFAR-10's if its labels then are.
int64_t RecordBytes(const InputFile& file) {
  constexpr int64_t kTen = kPixels + 1;
  constexpr int64_t kHundred = kPixels + 2;
  if (file.size() % kTen != 0) return kHundred;
  for (int64_t at = 0; file.size() % kHundred == 0 && at < file.size(); at += kTen) {
    if (static_cast<uint8_t>(file.Text(at, 1)[0]) >= 10) return kHundred;
  }
  return kTen;
}

}  // namespace

bool CifarFiles::Matches(const std::filesystem::path& path) {
  if (path.extension() != ".bin") return false;
  try {
    const ArrayFile array(path);
    return false;
  } catch (const Error&) {
    return true;
  }
}

CifarFiles::CifarFiles(const std::filesystem::path& pattern) {
  std::vector<std::filesystem::path> paths = Glob(pattern);
  if (paths.empty()) paths.push_back(pattern);  // Opening it says what is wrong.
  for (const std::filesystem::path& path : paths) {
    At(path.string(), [&] {
      InputFile file(path);
      const int64_t record = RecordBytes(file);
      if (file.size() == 0 || file.size() % record != 0) {
        Fail(
            "it has {} bytes, and CIFAR's files hold records of 3,073 or 3,074; it may have been "
            "cut short",
            FormatCount(file.size()));
      }
      if (!parts_.empty() && record != parts_[0].record_bytes)
        Fail("it and {} are not of one data set", parts_[0].path);
      const int64_t end = (parts_.empty() ? 0 : parts_.back().end) + file.size() / record;
      parts_.push_back({path, std::move(file), record, end});
    });
  }
}

int32_t CifarFiles::ReadRow(int64_t row, void* pixels) const {
  const Part& part = *std::ranges::upper_bound(parts_, row, {}, &Part::end);
  std::array<uint8_t, kPixels + 2> record{};
  At(part.path, [&] {
    part.file.ReadAt(part.file.size() - (part.end - row) * part.record_bytes, record.data(),
                     part.record_bytes);
  });
  const int64_t labels = part.record_bytes - kPixels;
  std::memcpy(pixels, &record.at(labels), kPixels);
  return record.at(labels - 1);
}

}  // namespace lamina
