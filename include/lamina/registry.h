#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <typeinfo>
#include <utility>
#include <vector>

#include "lamina/device.h"

namespace lamina {

// Anything that a job can name: a layer, an updater, a schedule, an initialiser, a data reader. The
// base class of each family has a `kFamily`, which is its name in the registry and in messages.
class Component {
 public:
  Component() = default;
  Component(const Component&) = delete;
  Component& operator=(const Component&) = delete;
  virtual ~Component() = default;
};

struct About {
  DeviceKind device = DeviceKind::kCpu;
  std::string summary{};                // One line for `lamina layers`.
  std::vector<std::string> settings{};  // The blocks that it reads: "relu_conf", "[my.conf]".
};

// Components by (family, name, device).
class Registry {
 public:
  struct Entry {
    About about;
    std::string class_name;
    std::string origin;  // The plugin that added it; empty for the rest.
    std::function<std::unique_ptr<Component>()> create;
  };

  // The registry that jobs use. It starts with the built-in components. Add to it before any
  // other thread uses Lamina.
  static Registry& Global();

  // Throws Error if the name is taken on that device.
  template <class T>
  void Add(const std::string& name, About about = {}) {
    Insert(T::kFamily, name, std::move(about), typeid(T), [] { return std::make_unique<T>(); });
  }

  // Null if there is none.
  template <class Family>
  const Entry* Find(const std::string& name, DeviceKind device = DeviceKind::kCpu) const {
    const auto found = entries_.find({std::string(Family::kFamily), name, device});
    return found == entries_.end() ? nullptr : &found->second;
  }

  // Throws Error, with the nearest name, if there is none.
  template <class Family>
  std::unique_ptr<Family> Create(const std::string& name,
                                 DeviceKind device = DeviceKind::kCpu) const {
    const Entry* entry = Find<Family>(name, device);
    if (entry == nullptr) ThrowUnknown(Family::kFamily, name, device);
    return std::unique_ptr<Family>(static_cast<Family*>(entry->create().release()));
  }

  template <class Family>
  std::vector<std::string> Names(DeviceKind device = DeviceKind::kCpu) const {
    return NamesIn(Family::kFamily, device);
  }

  // Takes over all that `other` holds, or, if any name is taken, nothing.
  void Merge(Registry other, const std::string& origin);

 private:
  using Key = std::tuple<std::string, std::string, DeviceKind>;

  void Insert(std::string_view family, const std::string& name, About about,
              const std::type_info& type, std::function<std::unique_ptr<Component>()> create);
  void RequireFree(const Key& key) const;
  std::vector<std::string> NamesIn(std::string_view family, DeviceKind device) const;
  [[noreturn]] void ThrowUnknown(std::string_view family, const std::string& name,
                                 DeviceKind device) const;

  std::map<Key, Entry> entries_;
};

// Adds one class for the CPU and for a GPU. That suits a layer or a fusion that only runs ops.
template <class T>
void AddForEveryDevice(Registry& registry, const std::string& name, About about = {}) {
  for (const DeviceKind device : {DeviceKind::kCpu, DeviceKind::kGpu}) {
    about.device = device;
    registry.Add<T>(name, about);
  }
}

// Adds what a plugin registers to the global registry, as a job's `plugin` does. Loading a file
// again does nothing. Throws Error if it is no plugin for this version, or clashes with another.
void LoadPlugin(const std::filesystem::path& path);

// Hidden, so that each shared library and each program keeps a list of its own.
#pragma GCC visibility push(hidden)
namespace internal {
inline std::vector<void (*)(Registry&)>& RegisterBlocks() {
  static std::vector<void (*)(Registry&)> blocks;
  return blocks;
}
}  // namespace internal

// Runs every LAMINA_REGISTER block of the calling program or library.
inline void RegisterLinked(Registry& registry) {
  for (const auto block : internal::RegisterBlocks()) block(registry);
}
#pragma GCC visibility pop

}  // namespace lamina

// Opens a block that adds components:
//
//   LAMINA_REGISTER(registry) { registry.Add<ScaleLayer>("scale"); }
#define LAMINA_REGISTER(registry) LAMINA_REGISTER_EXPANDED(registry, __COUNTER__)

// Each block has a number, so that a translation unit may hold several.
#define LAMINA_REGISTER_EXPANDED(registry, number) LAMINA_REGISTER_NUMBERED(registry, number)
#define LAMINA_REGISTER_NUMBERED(registry, number)                                    \
  static void LaminaRegisterBlock##number(::lamina::Registry&);                       \
  [[maybe_unused]] static const auto kLaminaRegistered##number =                      \
      ::lamina::internal::RegisterBlocks().emplace_back(LaminaRegisterBlock##number); \
  static void LaminaRegisterBlock##number(::lamina::Registry& registry)  // NOLINT(*-parentheses)
