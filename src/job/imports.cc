#include "job/imports.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/file.h"
#include "base/text.h"
#include "job/block_library.h"

namespace lamina {
namespace {

bool NamesLibraryFile(const std::string& name) {
  return name.find_first_of("./") == std::string::npos;
}

class Importer {
 public:
  // `line` is where the import stands.
  void Import(const std::string& name, const std::string& line) {
    const std::string place = line + ": import";
    const std::string key = At(place, [&] { return KeyOfFile(name); });
    if (const auto first = std::ranges::find(open_, key); first != open_.end()) {
      Fail("{}: the files import each other in a cycle: {} -> {}", place,
           fmt::join(first, open_.end(), " -> "), key);
    }
    if (!seen_.insert(key).second) return;
    if (seen_.size() > kMostFiles) Fail("{}: a job may import at most {} files", place, kMostFiles);
    BlockFile file = At(place, [&] { return Read(name); });
    AnchorImports(file.net, std::filesystem::path(name).parent_path());
    open_.push_back(key);
    for (int i = 0; i < file.net.import_size(); ++i)
      Import(file.net.import(i), file.Where(fmt::format("import[{}]", i)));
    open_.pop_back();
    files.push_back(std::move(file));
  }

  std::vector<BlockFile> files;

 private:
  static constexpr size_t kMostFiles = 256;
  static constexpr int64_t kLargestFile = 1'000'000;

  // The same for every path to one file.
  static std::string KeyOfFile(const std::string& name) {
    if (name.find('\0') != std::string::npos) Fail("it holds a zero byte");
    if (NamesLibraryFile(name)) return name;
    std::error_code missing;
    const std::filesystem::path real = std::filesystem::canonical(name, missing);
    return missing ? name : real.string();
  }

  static BlockFile Read(const std::string& name) {
    if (NamesLibraryFile(name)) return LibraryFile(name);
    return {ReadText(name, kLargestFile), name};
  }

  std::vector<std::string> open_;
  std::set<std::string> seen_;
};

}  // namespace

void AnchorImports(NetProto& net, const std::filesystem::path& folder) {
  for (std::string& name : *net.mutable_import()) {
    if (!NamesLibraryFile(name)) name = (folder / name).string();
  }
}

std::vector<BlockFile> ReadImports(const Job& job) {
  Importer importer;
  const NetProto& net = job.proto().neuralnet();
  for (int i = 0; i < net.import_size(); ++i) {
    // A path that is not anchored came from --set or from a program.
    const std::string& name = net.import(i);
    importer.Import(NamesLibraryFile(name) ? name : job.Locate(name).string(),
                    job.Where(fmt::format("neuralnet.import[{}]", i)));
  }
  return std::move(importer.files);
}

}  // namespace lamina
