#pragma once

#include <functional>
#include <string>
#include <vector>

#include "job/schema.h"
#include "lamina/error.h"
#include "lamina/job.pb.h"

namespace lamina {

// Carries out "dotted.path=value", and returns the paths of the fields that it replaced.
//
// Layers and params are picked by name, and params also by position from 0; "data@test" picks only
// the layer of that name in the test net. A list is "a,b" or "[a, b]". An empty value clears.
// "arg.width" picks one argument of a layer or a block.
std::vector<std::string> Override(JobProto& job, const std::string& assignment);

// The same for any message, with a value that depends on the field that the path leads to. If it
// throws, the message may have been changed.
using ValueOfField = std::function<std::string(const pb::FieldDescriptor&)>;
std::vector<std::string> AssignField(pb::Message& message, const std::string& path,
                                     const ValueOfField& value);

// The path names a layer that used a block, and the block's layers have taken its place.
class UseWasExpanded : public Error {
 public:
  using Error::Error;
};

// Any text as a value.
std::string Quoted(const std::string& text);

}  // namespace lamina
