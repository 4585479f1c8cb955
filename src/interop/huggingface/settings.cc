#include "interop/huggingface/settings.h"

#include <utility>

#include "base/fail.h"
#include "base/file.h"
#include "base/unicode.h"
#include "job/dialect.h"

namespace lamina::huggingface {
namespace {

// Replaces a job's `huggingface` by that file's text, which its models then carry.
class SettingsInJob : public Dialect {
 public:
  void ResolvePaths(Job&) const override {}

  void Rewrite(Job& job) const override {
    constexpr int64_t kLargestFile = 10'000'000;
    JobProto& conf = job.proto();
    if (!conf.has_huggingface()) return;
    conf.set_huggingface_json(At(job.Where("huggingface"), [&] {
      return Settings(ReadText(conf.huggingface(), kLargestFile)).ToText();
    }));
    conf.clear_huggingface();
  }
};

}  // namespace

Settings::Settings(const std::string& text) {
  try {
    const Json all = ParseJson("huggingface.json", text);
    all.at("files").get_to(files_);
    all.at("ignored").get_to(ignored_);
  } catch (const Json::exception& error) {
    Fail("it is not the file of settings that `lamina import` writes ({})", error.what());
  }
  for (const auto& [name, content] : files_) {
    if (!IsPlainPath(name) || !(name.ends_with(".json") || name.ends_with(".jinja")))
      Fail("\"{}\" is not the name of a file of settings", name);
  }
}

bool Settings::Has(const std::string& file) {
  if (files_.contains(file)) return true;
  std::optional<std::string> text = source_ != nullptr ? source_->Text(file) : std::nullopt;
  if (!text) return false;
  if (!IsUtf8(*text)) Fail("{}: it is not UTF-8 text", file);
  files_[file] = std::move(*text);
  return true;
}

Json Settings::Parse(const std::string& file) {
  return Has(file) ? ParseJson(file, files_[file]) : Json();
}

std::string Settings::ToText() const {
  std::map<std::string, std::string> files = files_;
  Json config = ParseJson("config.json", files["config.json"]);
  if (!config.is_object()) Fail("config.json: it must be a JSON object");
  for (const char* key : {"id2label", "label2id", "num_labels", "_num_labels"}) config.erase(key);
  files["config.json"] = config.dump();
  return Json{{"files", files}, {"ignored", ignored_}}.dump();
}

LAMINA_REGISTER(registry) { registry.Add<SettingsInJob>("huggingface"); }

}  // namespace lamina::huggingface
