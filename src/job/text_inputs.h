// What a job leaves open about its kTextInput layers.
#pragma once

#include <string>

#include "lamina/job.h"

namespace lamina {

inline constexpr int32_t kPaddingId = -1;  // It fills a row of ids, or of labels, after its end.

// kTextInput itself reads characters, and these readers stand in for it.
inline constexpr const char* kTokenReader = "(tokens)";
inline constexpr const char* kTextColumnReader = "(text column)";
// The name under which an input layer's reader is registered.
std::string ReaderOf(const LayerProto& layer);

inline bool HasTokenizer(const LayerProto& layer) {
  return layer.text_conf().has_tokenizer() || layer.text_conf().has_tokenizer_json();
}

// Whether it is a kTextInput with a tokenizer or a token file.
bool ReadsTokens(const LayerProto& layer);

// The characters or tokens in a row.
inline int64_t LengthOf(const LayerProto& layer) {
  const StoreProto& store = layer.store_conf();
  return !layer.text_conf().has_length() && store.shape_size() == 1 ? store.shape(0)
                                                                    : layer.text_conf().length();
}

// Its tokenizer_json, or else the text of its file.
std::string TokenizerJsonOf(const TextProto& conf);

// Gives each input of tokens its tokenizer's text, its shape and `integers`. One that is outside
// the train net, and has no tokenizer, first takes what it leaves open from the one that is in it.
void CompleteTextInputs(Job& job);

}  // namespace lamina
