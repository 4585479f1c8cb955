#include "job/text_inputs.h"

#include "base/fail.h"
#include "base/file.h"
#include "base/unicode.h"

namespace lamina {

std::string TokenizerJsonOf(const TextProto& conf) {
  constexpr int64_t kLargestFile = 48'000'000;
  if (conf.has_tokenizer_json()) return conf.tokenizer_json();
  std::error_code ignored;
  if (std::filesystem::is_directory(conf.tokenizer(), ignored))
    Fail("{} is a folder; name the tokenizer.json in it", conf.tokenizer());
  const std::string bytes = ReadText(conf.tokenizer(), kLargestFile);
  std::string text = At(conf.tokenizer(), [&] { return NormalizeText(bytes); });
  if (text.empty() || text.find('\0') != std::string::npos || !IsUtf8(text))
    Fail("{}: it is not JSON text, and so is not a tokenizer.json", conf.tokenizer());
  return text;
}

}  // namespace lamina
