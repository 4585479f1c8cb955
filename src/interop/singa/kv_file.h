// SINGA's kvfiles: tuples of a key and a value, each after its length as a little-endian uint64.
// The values are Records, which hold a row and its label.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "lamina/blob.h"

namespace lamina {

struct Record {
  Blob values;  // Bytes or fp32, in the record's own shape if that fits them, and else flat.
  std::optional<int32_t> label{};
};

// Throws Error if the bytes are no record.
Record ParseRecord(std::string_view bytes);
std::string KvTuple(std::string_view key, const Record& record);

// Every error names the path and the record.
class KvFile {
 public:
  // Finds where each record lies.
  explicit KvFile(const std::filesystem::path& path);

  int64_t size() const { return std::ssize(values_); }
  int64_t longest_value() const { return longest_; }
  // From any thread.
  Record Read(int64_t index) const;
  std::string PlaceOf(int64_t index) const;

 private:
  struct Extent {
    int64_t offset;
    int64_t bytes;
  };

  void Index();

  std::string path_;
  InputFile file_;
  std::vector<Extent> values_;
  int64_t longest_ = 0;
};

}  // namespace lamina
