// What a checkpoint remembers of its data, so that a resumed run can say what has changed.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/digest.h"
#include "lamina/data_reader.h"

namespace lamina {

// Facts by their names: "rows", "features in fp32", "labels in int32".
using Fingerprint = std::map<std::string, std::string>;
// By input: `layer "data" of the train net`.
using Fingerprints = std::map<std::string, Fingerprint>;

// Takes the rows in order, in parts of any size.
class Fingerprinter {
 public:
  // Either blob may be empty.
  void Add(const Dataset& part);
  Fingerprint Finish(int64_t rows) const;

 private:
  std::map<std::string, Digest> digests_;
};

// A line for each input that differs. A fact that only one side knows is passed over.
std::vector<std::string> Differences(const Fingerprints& then, const Fingerprints& now);

}  // namespace lamina
