#pragma once

#include "lamina/job.pb.h"

namespace lamina {

// How to give labels to an input layer that has none, for the end of an error message.
inline const char* LabelAdvice(const LayerProto& input) {
  if (input.type() == kImageFolderInput)
    return "put its images in a folder for each class, or add labels to its list";
  return input.type() == kRecordInput || input.type() == kCSVInput ? "see its has_label"
                                                                   : "give that a label_path";
}

}  // namespace lamina
