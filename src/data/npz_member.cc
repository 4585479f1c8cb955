#include "data/npz_member.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/fail.h"
#include "base/file.h"
#include "base/text.h"

namespace lamina {
namespace {

constexpr std::string_view kNpyExtension = ".npy";
constexpr std::string_view kBeforeArrayName = ".npz:";

}  // namespace

std::optional<NpzMember> NpzMember::Open(const std::filesystem::path& path) {
  if (const std::filesystem::path file = FileOfArray(path); file != path)
    return NpzMember(file, path.native().substr(file.native().size() + 1));
  if (InputFile(path).Text(0, ZipArchive::kMagic.size()) != ZipArchive::kMagic) return std::nullopt;
  return NpzMember(path, std::nullopt);
}

NpzMember::NpzMember(const std::filesystem::path& archive, const std::optional<std::string>& array)
    : zip_(ZipArchive::From(archive)) {
  std::vector<std::string> arrays;
  for (const std::string& name : zip_->Names()) {
    if (name.ends_with(kNpyExtension))
      arrays.push_back(name.substr(0, name.size() - kNpyExtension.size()));
  }
  if (arrays.empty()) Fail("it is a zip archive with no .npy file in it, so it is no .npz file");
  if (array && std::ranges::count(arrays, *array) == 0)
    Fail("the archive has no array \"{}\"{}", *array, Suggest(*array, arrays));
  if (!array && arrays.size() > 1) {
    Fail("it holds the arrays {}; name one after a colon, as in {}:{}", fmt::join(arrays, ", "),
         archive.filename().string(), arrays[0]);
  }
  name_ = array.value_or(arrays[0]).append(kNpyExtension);
}

std::string NpzMember::Head(int64_t bytes) const {
  std::string head;
  zip_->Read(name_, [&](std::string_view piece) {
    head += piece.substr(0, bytes - head.size());
    return std::ssize(head) < bytes;
  });
  return head;
}

void NpzMember::ExpectSize(int64_t bytes) const {
  if (const int64_t held = zip_->SizeOf(name_); held != bytes)
    Fail("its header describes {} bytes, and it has {}", FormatCount(bytes), FormatCount(held));
}

Blob NpzMember::ReadAll(int64_t bytes) const {
  ExpectSize(bytes);
  Blob content({bytes}, DType::kUInt8);
  auto* end = static_cast<char*>(content.raw());
  zip_->Read(name_, [&](std::string_view piece) {
    end = std::ranges::copy(piece, end).out;
    return true;
  });
  return content;
}

std::filesystem::path FileOfArray(const std::filesystem::path& path) {
  const size_t at = path.native().rfind(kBeforeArrayName);
  std::error_code missing;
  if (at == std::string::npos || std::filesystem::exists(path, missing)) return path;
  return path.native().substr(0, at + kBeforeArrayName.size() - 1);
}

bool IsNumpyName(const std::string& path) {
  return path.ends_with(kNpyExtension) || path.ends_with(".npy.gz") || path.ends_with(".npz") ||
         path.find(kBeforeArrayName) != std::string::npos;
}

}  // namespace lamina
