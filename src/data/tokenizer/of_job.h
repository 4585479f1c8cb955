#pragma once

#include <memory>

#include "data/tokenizer/tokenizer.h"

namespace lamina {

class TextProto;

// From its tokenizer_json, or else its file. The newest is kept, since a job's nets all ask for it.
std::shared_ptr<const Tokenizer> TokenizerOf(const TextProto& conf);

}  // namespace lamina
