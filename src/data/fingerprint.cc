#include "data/fingerprint.h"

#include <fmt/ranges.h>

#include "base/text.h"

namespace lamina {

void Fingerprinter::Add(const Dataset& part) {
  for (const auto& [what, blob] : {std::pair("features", part.features), {"labels", part.labels}}) {
    if (!blob.empty())
      digests_[fmt::format("{} in {}", what, NameOf(blob.dtype()))].Add(RawBytes(blob));
  }
}

Fingerprint Fingerprinter::Finish(int64_t rows) const {
  Fingerprint facts{{"rows", FormatCount(rows)}};
  for (const auto& [what, digest] : digests_) facts[what] = digest.Hex();
  return facts;
}

std::vector<std::string> Differences(const Fingerprints& then, const Fingerprints& now) {
  std::vector<std::string> lines;
  for (const auto& [input, facts] : now) {
    if (!then.contains(input)) continue;
    const Fingerprint& before = then.at(input);
    std::vector<std::string> changed;
    for (const auto& [what, value] : facts) {
      if (before.contains(what) && before.at(what) != value)
        changed.push_back(what.substr(0, what.find(' ')));
    }
    if (changed.empty()) continue;
    lines.push_back(changed.back() == "rows"
                        ? fmt::format("{} has {} rows in place of {}", input, facts.at("rows"),
                                      before.at("rows"))
                        : fmt::format("{} has other {}", input, fmt::join(changed, " and ")));
  }
  return lines;
}

}  // namespace lamina
