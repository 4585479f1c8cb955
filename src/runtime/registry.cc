#include "lamina/registry.h"

#include "base/fail.h"
#include "base/text.h"

namespace lamina {

Registry& Registry::Global() {
  static auto* const registry = [] {  // Never destroyed: its entries point into plugins.
    auto* built_in = new Registry;
    RegisterLinked(*built_in);
    return built_in;
  }();
  return *registry;
}

void Registry::Insert(std::string_view family, const std::string& name, About about,
                      const std::type_info& type,
                      std::function<std::unique_ptr<Component>()> create) {
  const Key key{family, name, about.device};
  RequireFree(key);
  entries_[key] = {std::move(about), ClassName(type), "", std::move(create)};
}

void Registry::Merge(Registry other, const std::string& origin) {
  for (auto& [key, entry] : other.entries_) {
    RequireFree(key);
    entry.origin = origin;
  }
  entries_.merge(other.entries_);
}

void Registry::RequireFree(const Key& key) const {
  const auto taken = entries_.find(key);
  if (taken == entries_.end()) return;
  const Entry& entry = taken->second;
  Fail("the {} \"{}\" is registered already, by {}; give one of the two another name",
       std::get<0>(key), std::get<1>(key), entry.origin.empty() ? entry.class_name : entry.origin);
}

std::vector<std::string> Registry::NamesIn(std::string_view family, DeviceKind device) const {
  std::vector<std::string> names;
  for (const auto& [key, entry] : entries_) {
    if (std::get<0>(key) == family && std::get<2>(key) == device) names.push_back(std::get<1>(key));
  }
  return names;
}

void Registry::ThrowUnknown(std::string_view family, const std::string& name,
                            DeviceKind device) const {
  Fail("unknown {} \"{}\"{}", family, name, Suggest(name, NamesIn(family, device)));
}

}  // namespace lamina
