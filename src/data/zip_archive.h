#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "data/format_module.h"

namespace lamina {

// A zip file, as .npz and .xlsx files are. Errors leave the path for the caller to add.
class ZipArchive : public Component {
 public:
  static constexpr std::string_view kFamily = "archive";
  static constexpr std::string_view kMagic = "PK\x03\x04";

  static std::unique_ptr<ZipArchive> From(const std::filesystem::path& path) {
    std::unique_ptr<ZipArchive> archive = CreateDecoder<ZipArchive>("zip");
    archive->Open(path);
    return archive;
  }

  virtual std::vector<std::string> Names() const = 0;
  // Unpacked. Throws Error if that is more than the file can hold.
  virtual int64_t SizeOf(const std::string& member) const = 0;
  // Gives `take` the member a piece at a time, for as long as that returns true. The pieces never
  // add up to more than SizeOf, and after the last the checksum has been checked.
  virtual void Read(const std::string& member,
                    const std::function<bool(std::string_view)>& take) const = 0;

 private:
  virtual void Open(const std::filesystem::path& path) = 0;
};

}  // namespace lamina
