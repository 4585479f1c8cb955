#include "job/block_catalog.h"

#include <set>

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "job/block_library.h"
#include "job/imports.h"

namespace lamina {

BlockCatalog::BlockCatalog(const Job& job) : job_(job), files_(ReadImports(job)) {
  for (const BlockFile& file : files_) {
    for (int i = 0; i < file.net.block_size(); ++i)
      Add({&file.net.block(i), &file, fmt::format("block[{}]", i)});
  }
  const NetProto& net = job.proto().neuralnet();
  for (int i = 0; i < net.block_size(); ++i)
    Add({&net.block(i), nullptr, fmt::format("neuralnet.block[{}]", i)});
}

void BlockCatalog::Add(const Entry& entry) {
  const BlockProto& block = *entry.conf;
  const std::string line = Where(entry.file, entry.path);
  if (const auto [first, fresh] = entries_.emplace(block.name(), entry); !fresh) {
    Fail("{}: there is a block named \"{}\" already, at {}; rename one", line, block.name(),
         Where(first->second.file, first->second.path));
  }
  if (block.layer().empty()) Fail("{}: block \"{}\" has no layers", line, block.name());

  std::set<std::string> names;
  for (const LayerProto& layer : block.layer()) names.insert(layer.name());
  for (int i = 0; i < block.input_size(); ++i) {
    const std::string& input = block.input(i);
    const auto refuse = [&](const char* why) {
      Fail(R"({}: block "{}": its input "{}" {})",
           Where(entry.file, fmt::format("{}.input[{}]", entry.path, i)), block.name(), input, why);
    };
    if (input.empty()) refuse("needs a name");
    if (i > 0 && input == "input") refuse("must come first, since that word means the first");
    if (!names.insert(input).second) refuse("has the name of another input or of a layer");
  }
}

const BlockCatalog::Entry& BlockCatalog::Use(const std::string& name) {
  if (const auto found = entries_.find(name); found != entries_.end()) {
    found->second.used = true;
    return found->second;
  }
  for (const LibraryBlock& block : LibraryBlocks()) {
    if (block.conf.name() == name)
      Fail(R"(there is no block "{}"; for the library's, add import: "{}")", name, block.file);
  }
  std::vector<std::string> known;
  for (const auto& [other, entry] : entries_) known.push_back(other);
  Fail("there is no block \"{}\"{}", name, Suggest(name, known));
}

void BlockCatalog::WarnOfUnused() const {
  for (const auto& [name, entry] : entries_) {
    if (!entry.used && entry.file == nullptr)
      Warn("{}: no layer uses block \"{}\"", job_.Where(entry.path), name);
  }
}

}  // namespace lamina
