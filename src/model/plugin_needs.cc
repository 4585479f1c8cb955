#include "model/plugin_needs.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "job/schema.h"
#include "lamina/data_reader.h"
#include "lamina/layer.h"
#include "net/plan.h"

namespace lamina {
namespace {

using Json = nlohmann::json;

const Registry::Entry* EntryOf(const std::string& type) {
  const Registry::Entry* reader = Registry::Global().Find<DataReader>(type);
  return reader != nullptr ? reader : Registry::Global().Find<Layer>(type);
}

}  // namespace

std::string DescribePluginNeeds(const JobProto& job) {
  Json needs;
  for (const LayerProto& layer : job.neuralnet().layer()) {
    const Registry::Entry* entry = layer.has_user_type() ? EntryOf(layer.user_type()) : nullptr;
    if (entry == nullptr) continue;
    Json& need = needs[layer.user_type()];
    if (need.is_null()) {
      need = {{"plugin", std::filesystem::path(entry->origin).filename()},
              {"settings", Json::object()}};
    }
    for (const pb::FieldDescriptor* field : SetFields(layer)) {
      if (field->is_extension()) need["settings"][Spelling(*field)] = field->number();
    }
  }
  return needs.is_null() ? "" : needs.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void RequirePluginNeeds(const std::string& needs) {
  if (needs.empty()) return;
  const Json types = Json::parse(needs);
  for (const auto& [type, need] : types.items()) {
    const std::string plugin = need.at("plugin");
    if (EntryOf(type) == nullptr) {
      Fail(
          "it needs the layer type \"{}\", which came from {}; supply it with --plugin PATH, or in "
          "a program with LoadPlugin or lamina_load_plugin",
          type, plugin.empty() ? "the program that trained it" : "the plugin " + plugin);
    }
    for (const auto& [block, number] : need.at("settings").items()) {
      if (FindField(*LayerProto::descriptor(), block) != nullptr) continue;
      Fail("its \"{}\" layers have the settings {}, which the plugin that is loaded lacks", type,
           block);
    }
  }
}

void ForgetAbsentPasses(JobProto& job) {
  const std::vector<std::string> known = PassNames();
  auto& passes = *job.mutable_disable_pass();
  const auto absent = [&](const std::string& name) { return std::ranges::count(known, name) == 0; };
  passes.erase(std::remove_if(passes.begin(), passes.end(), absent), passes.end());
}

}  // namespace lamina
