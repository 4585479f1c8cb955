#pragma once

#include <string>
#include <string_view>

#include "job/parse.h"
#include "lamina/job.pb.h"

namespace lamina {

// A file that a job can import. It holds `block` and `import`, as a job's neuralnet does.
struct BlockFile {
  // Throws Error on a mistake in the text. `file_name` is for messages.
  BlockFile(std::string_view bytes, std::string file_name);

  // As Job::Where, for a field such as "block[1].layer[2].type".
  std::string Where(std::string field) const;

  std::string name;
  std::string text;
  NetProto net;
  FieldLines lines;
};

}  // namespace lamina
