// The settings of a job, described from the comments in job.proto.
#pragma once

#include <string>
#include <vector>

#include "job/schema.h"

namespace lamina {

struct FieldReference {
  std::string name;
  std::string type;      // "int32", "list of string", "kTF32 | kFP32"
  std::string fallback;  // The default, "required", or empty.
  std::string range;
  std::string comment;
};

std::vector<FieldReference> DescribeFields(const pb::Descriptor& message);

// docs/reference.md.
std::string ReferencePage();

}  // namespace lamina
