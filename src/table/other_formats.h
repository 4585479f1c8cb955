// Tables that are not delimited text: Parquet, xlsx and JSON Lines.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "lamina/job.pb.h"
#include "table/text_input.h"

namespace lamina {

struct OtherFormat {
  std::string name;
  TableProto conf;  // For reading the CSV that stands for the file.
  // The number of the CSV's first line, by which its rows have the numbers that they have in the
  // file.
  int64_t first_line;
};

// Starts reading a table, whose format it tells by its content. For delimited text it only calls
// `fetch`, which reads the first block from `input` into `text`. A table of another format is
// written whole into `text` as CSV, and `input` is closed. Errors name the table as `place`.
std::optional<OtherFormat> OpenAnyFormat(const std::string& path, const std::string& place,
                                         const TableProto& conf, TextInput& input,
                                         std::string& text, const std::function<void()>& fetch);

}  // namespace lamina
