#pragma once

#include <string>

#include "lamina/blob.h"

namespace lamina {

class LayerProto;

// What an input layer's mean_file or std_file holds: the first line of a text for kCSVInput; a
// kvfile's first record, a bare record or a Caffe blob for kRecordInput; else a whole array.
Blob ReadFirstRow(const LayerProto& input, const std::string& path);

}  // namespace lamina
