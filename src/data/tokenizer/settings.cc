#include "data/tokenizer/settings.h"

#include "base/fail.h"

namespace lamina::tokenizing {

const Json& Member(const Json& object, const char* key) {
  static const Json null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

int32_t IdOf(const Json& number) {
  if (!number.is_number_unsigned() || number.get<uint64_t>() >= INT32_MAX) {
    Fail("an id must be a whole number below {}, and one is {}", INT32_MAX,
         number.is_primitive() ? number.dump() : number.type_name());
  }
  return number.get<int32_t>();
}

Regex PatternOf(const Json& step) {
  const Json& pattern = step.at("pattern");
  return pattern.contains("String") ? Regex::Literal(pattern.at("String").get<std::string>())
                                    : Regex(pattern.at("Regex").get<std::string>());
}

std::vector<const Json*> StepsOf(const Json& part, const char* list) {
  constexpr size_t kMostSteps = 64;
  std::vector<const Json*> steps;
  for (std::vector<const Json*> waiting{&part}; !waiting.empty();) {
    const Json& step = *waiting.back();
    waiting.pop_back();
    if (step.is_null()) continue;
    if (KindOf(step) != "Sequence") {
      steps.push_back(&step);
      continue;
    }
    const Json& inner = step.at(list);
    for (size_t i = inner.size(); i-- > 0;) waiting.push_back(&inner.at(i));
  }
  if (steps.size() > kMostSteps) Fail("it has {} steps, and may have {}", steps.size(), kMostSteps);
  return steps;
}

void RefuseKind(std::string_view kind, std::string_view supported) {
  Fail("it is of the kind \"{}\", and Lamina reads only {}", kind, supported);
}

}  // namespace lamina::tokenizing
