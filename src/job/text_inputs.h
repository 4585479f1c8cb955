// What a job leaves open about its kTextInput layers.
#pragma once

#include <string>

#include "lamina/job.h"

namespace lamina {

inline bool HasTokenizer(const LayerProto& layer) {
  return layer.text_conf().has_tokenizer() || layer.text_conf().has_tokenizer_json();
}

// The characters or tokens in a row.
inline int64_t LengthOf(const LayerProto& layer) {
  const StoreProto& store = layer.store_conf();
  return !layer.text_conf().has_length() && store.shape_size() == 1 ? store.shape(0)
                                                                    : layer.text_conf().length();
}

// Its tokenizer_json, or else the text of its file.
std::string TokenizerJsonOf(const TextProto& conf);

}  // namespace lamina
