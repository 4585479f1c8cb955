#include "data/sniff.h"

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/file.h"
#include "data/image/listing.h"
#include "lamina/error.h"

namespace lamina {

InputKind SniffInput(const std::filesystem::path& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) return InputKind::kFolder;
  if (IsImageName(path)) return InputKind::kImage;
  std::string head;
  try {
    head = InputFile(path).Text(0, 256);
  } catch (const Error&) {
    return InputKind::kOther;
  }
  if (!ImageFormatOf(head).empty()) return InputKind::kImage;
  const auto is_control = [](unsigned char c) { return c < '\t'; };
  if (head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF") ||
      (!head.empty() && std::ranges::none_of(head, is_control)))
    return InputKind::kText;
  // The length of a short key, and then that key.
  const bool keyed = head.size() > 8 && head[0] != 0 && head.substr(1, 7) == std::string(7, '\0') &&
                     !is_control(head[8]);
  return keyed ? InputKind::kKvFile : InputKind::kOther;
}

bool IsTableName(const std::filesystem::path& path) {
  constexpr std::array kExtensions{".csv",    ".tsv",     ".json", ".jsonl",
                                   ".ndjson", ".parquet", ".xlsx"};
  std::string extension = (path.extension() == ".gz" ? path.stem() : path).extension();
  std::ranges::transform(extension, extension.begin(), ToLower);
  return std::ranges::count(kExtensions, extension) > 0;
}

}  // namespace lamina
