#include <zip.h>

#include <memory>

#include "base/fail.h"
#include "base/file.h"
#include "base/text.h"
#include "data/zip_archive.h"
#include "lamina/plugin.h"

namespace lamina {
namespace {

class LibzipArchive : public ZipArchive {
 public:
  std::vector<std::string> Names() const override {
    std::vector<std::string> names;
    for (zip_int64_t i = 0; i < zip_get_num_entries(zip_.get(), 0); ++i) {
      if (const char* name = zip_get_name(zip_.get(), i, 0)) names.emplace_back(name);
    }
    return names;
  }

  int64_t SizeOf(const std::string& member) const override {
    constexpr uint64_t kBestDeflateRatio = 1032;
    zip_stat_t status;
    if (zip_stat(zip_.get(), member.c_str(), 0, &status) != 0)
      FailIn(member, zip_strerror(zip_.get()));
    if (status.size / kBestDeflateRatio > static_cast<uint64_t>(file_bytes_))
      FailIn(member, "it cannot unpack to the size that is given for it");
    return static_cast<int64_t>(status.size);
  }

  void Read(const std::string& member,
            const std::function<bool(std::string_view)>& take) const override {
    int64_t left = SizeOf(member);
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
        zip_fopen(zip_.get(), member.c_str(), 0), zip_fclose);
    if (!file) FailIn(member, zip_strerror(zip_.get()));
    std::string piece(1 << 17, '\0');
    for (zip_int64_t got = 0; (got = zip_fread(file.get(), piece.data(), piece.size())) != 0;) {
      if (got < 0) FailIn(member, zip_file_strerror(file.get()));
      left -= got;
      if (left < 0) break;
      if (!take(std::string_view(piece).substr(0, got))) return;
    }
    if (left != 0) FailIn(member, "it does not have the size that is given for it");
  }

 private:
  void Open(const std::filesystem::path& path) override {
    file_bytes_ = InputFile(path).size();
    int code = 0;
    zip_.reset(zip_open(path.c_str(), ZIP_RDONLY, &code));
    if (zip_) return;
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    const std::string why = zip_error_strerror(&error);
    zip_error_fini(&error);
    Fail(
        "it cannot be opened as a zip file, which .npz and .xlsx files are; it may have been cut "
        "short ({})",
        why);
  }

  [[noreturn]] static void FailIn(const std::string& member, const char* why) {
    Fail("its part {} cannot be read: {}", member, why);
  }

  std::unique_ptr<zip_t, decltype(&zip_discard)> zip_{nullptr, zip_discard};
  int64_t file_bytes_ = 0;
};

}  // namespace

LAMINA_REGISTER(registry) { registry.Add<LibzipArchive>("zip"); }

}  // namespace lamina
