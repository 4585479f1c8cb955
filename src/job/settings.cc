#include "job/settings.h"

#include <algorithm>

#include "base/log.h"

namespace lamina {

void WarnOfUnreadBlocks(const pb::Message& conf, const About& about, const std::string& place) {
  for (const pb::FieldDescriptor* field : SetFields(conf)) {
    const std::string block = Spelling(*field);
    // A component that does not say what it reads may read any extension.
    const bool suspect = field->is_extension() ? !about.settings.empty() : block.ends_with("_conf");
    if (suspect && std::count(about.settings.begin(), about.settings.end(), block) == 0) {
      Warn("{}: {} has no effect on this type", place, block);
    }
  }
}

}  // namespace lamina
