#pragma once

#include <filesystem>

namespace lamina {

enum class InputKind { kFolder, kImage, kText, kKvFile, kOther };

// By its first bytes. A file that cannot be read is kOther, unless it is named as an image.
InputKind SniffInput(const std::filesystem::path& path);

// Whether it ends in .csv, .jsonl or another table's extension, perhaps with .gz after that.
bool IsTableName(const std::filesystem::path& path);

}  // namespace lamina
