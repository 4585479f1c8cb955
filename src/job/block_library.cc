#include "job/block_library.h"

#include <map>
#include <sstream>

#include "base/fail.h"
#include "base/text.h"

namespace lamina {
namespace {

const std::map<std::string, std::vector<unsigned char>>& EmbeddedBlockFiles() {
  static const std::map<std::string, std::vector<unsigned char>> kFiles{
#include "block_library.inc"
  };
  return kFiles;
}

// The lines around line `number`, counted from 1, up to an empty line on each side.
std::string ParagraphAt(const std::string& text, int number) {
  std::istringstream lines(text);
  std::string paragraph;
  for (std::string line; std::getline(lines, line) && (--number > 0 || !line.empty());)
    paragraph = line.empty() ? "" : fmt::format("{}{}\n", paragraph, line);
  return paragraph;
}

}  // namespace

BlockFile LibraryFile(const std::string& name) {
  std::vector<std::string> known;
  for (const auto& [file, bytes] : EmbeddedBlockFiles()) {
    if (file == name)
      return {std::string(bytes.begin(), bytes.end()), fmt::format("<library>/{}.conf", name)};
    known.push_back(file);
  }
  Fail(R"(the block library has no "{0}" (for a file of that name, write "./{0}"){1})", name,
       Suggest(name, known));
}

std::vector<LibraryBlock> LibraryBlocks() {
  std::vector<LibraryBlock> blocks;
  for (const auto& [name, bytes] : EmbeddedBlockFiles()) {
    const BlockFile file = LibraryFile(name);
    for (int i = 0; i < file.net.block_size(); ++i) {
      const std::string text = ParagraphAt(file.text, file.lines.at(fmt::format("block[{}]", i)));
      const size_t start = text.find_first_not_of("# ");
      blocks.push_back(
          {file.net.block(i), name, text.substr(start, text.find('\n') - start), text});
    }
  }
  return blocks;
}

}  // namespace lamina
