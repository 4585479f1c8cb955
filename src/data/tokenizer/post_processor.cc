#include "data/tokenizer/post_processor.h"

#include "base/fail.h"
#include "data/tokenizer/settings.h"

namespace lamina::tokenizing {
namespace {

Template ReadTemplate(const Json& settings) {
  Template result;
  int texts = 0;
  for (const Json& piece : settings.at("single")) {
    if (piece.contains("Sequence")) {
      ++texts;
      continue;
    }
    const auto name = piece.at("SpecialToken").at("id").get<std::string>();
    for (const Json& id : settings.at("special_tokens").at(name).at("ids"))
      (texts == 0 ? result.before : result.after).push_back(IdOf(id));
  }
  if (texts != 1) Fail("its template has the text {} times, and must have it once", texts);
  return result;
}

Template TemplateOfStep(const Json& settings) {
  const std::string kind = KindOf(settings);
  if (kind == "ByteLevel") return {};  // It changes only the tokens' offsets.
  if (kind == "TemplateProcessing") return ReadTemplate(settings);
  if (kind == "BertProcessing" || kind == "RobertaProcessing")
    return {{IdOf(settings.at("cls").at(1))}, {IdOf(settings.at("sep").at(1))}};
  RefuseKind(kind, "TemplateProcessing, BertProcessing, RobertaProcessing and ByteLevel");
}

}  // namespace

Template TemplateOf(const Json& post_processor) {
  Template all;
  for (const Json* step : StepsOf(post_processor, "processors")) {
    const auto [before, after] = TemplateOfStep(*step);
    all.before.insert(all.before.begin(), before.begin(), before.end());
    all.after.insert(all.after.end(), after.begin(), after.end());
  }
  return all;
}

}  // namespace lamina::tokenizing
