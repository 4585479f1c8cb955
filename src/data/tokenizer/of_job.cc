#include "data/tokenizer/of_job.h"

#include <mutex>

#include "base/fail.h"
#include "job/text_inputs.h"

namespace lamina {

std::shared_ptr<const Tokenizer> TokenizerOf(const TextProto& conf) {
  static std::mutex mutex;
  static std::string newest_json;
  static std::shared_ptr<const Tokenizer> newest;
  std::string json = TokenizerJsonOf(conf);
  const std::lock_guard lock(mutex);
  if (!newest || json != newest_json) {
    newest = At(conf.has_tokenizer() ? conf.tokenizer() : "tokenizer_json",
                [&] { return std::make_shared<Tokenizer>(Tokenizer::FromJson(json)); });
    newest_json = std::move(json);
  }
  return newest;
}

}  // namespace lamina
