#include "job/block_file.h"

#include <utility>

#include "base/fail.h"
#include "base/unicode.h"

namespace lamina {

BlockFile::BlockFile(std::string_view bytes, std::string file_name)
    : name(std::move(file_name)), text(At(name, [&] { return NormalizeText(bytes); })) {
  constexpr const char* kRule = "an imported file holds only block and import, with no neuralnet";
  if (text.find('\0') != std::string::npos)
    Fail("{}: this is a binary file, and a file of blocks is protobuf text", name);
  if (const auto mistake = ParseText(text, net, &lines)) {
    if (JobProto job; !ParseText(text, job)) Fail("{}: this is a job, and {}", name, kRule);
    Fail("{}:{}:{}: {}", name, mistake->line, mistake->column, mistake->message);
  }
  for (const pb::FieldDescriptor* field : SetFields(net)) {
    if (field->name() != "block" && field->name() != "import")
      Fail("{}: {} stands outside a block, and {}", Where(Spelling(*field)), field->name(), kRule);
  }
}

std::string BlockFile::Where(std::string field) const {
  while (!lines.contains(field)) {
    const size_t cut = field.find_last_of(".[");
    if (cut == std::string::npos) return name;
    field.resize(cut);
  }
  return fmt::format("{}:{}", name, lines.at(field));
}

}  // namespace lamina
