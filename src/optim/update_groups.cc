#include "optim/update_groups.h"

#include <fnmatch.h>

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/text.h"
#include "job/settings.h"
#include "optim/muon.h"
#include "optim/rules.h"

namespace lamina {
namespace {

void CheckNeeds(const DeviceUpdater::Needs& needs) {
  if (needs.scratch < 0 || needs.scalars < 0)
    Fail("its Configure asks for {} scratch blobs and {} scalars", needs.scratch, needs.scalars);
  for (const std::string& name : needs.states) {
    if (name.empty() || std::ranges::count(needs.states, name) > 1)
      Fail("its Configure names a state \"{}\"; each needs a name of its own", name);
  }
}

void ChooseUpdater(const UpdaterProto& conf, const Setting& setting,
                   std::unique_ptr<Updater> updater, UpdateGroup& group) {
  group.weight_decay = conf.weight_decay();
  if (conf.has_user_type()) {
    if (updater == nullptr) updater = CreateUpdater(conf, group.place, setting);
  } else if (conf.type() == kMuon) {
    WarnOfUnreadBlocks(conf, {.settings = {"muon_conf"}}, group.place);
    updater = std::make_unique<Muon>(setting.allows_tf32);
    group.needs_matrices = true;
  } else {
    group.rule = ReadRule(conf, group.place);
    group.needs.states = StateNamesOf(group.rule.kind);
    return;
  }
  if (dynamic_cast<DeviceUpdater*>(updater.get()) == nullptr)
    Fail("it runs on the host, and a job with param groups needs a lamina::DeviceUpdater");
  group.updater.reset(static_cast<DeviceUpdater*>(updater.release()));
  group.needs = group.updater->Configure(conf);
  CheckNeeds(group.needs);
}

// A group that names no rule has the updater's, with those of its settings that it leaves out.
UpdaterProto WithDefaults(const UpdaterProto& group, const UpdaterProto& outer) {
  if (group.has_type() || group.has_user_type()) return group;
  UpdaterProto merged = outer;
  merged.MergeFrom(group);
  return merged;
}

double RateScale(const UpdaterProto& group, const UpdaterProto& outer) {
  LearningRateProto schedule = group.learning_rate();
  schedule.clear_base_lr();
  if (schedule.ByteSizeLong() > 0)
    Fail(
        "its learning_rate may have only a base_lr, since all groups share the updater's schedule");
  if (!group.learning_rate().has_base_lr()) return 1;
  if (outer.learning_rate().base_lr() <= 0)
    Fail("its base_lr scales the updater's schedule, which then needs a base_lr above 0");
  return group.learning_rate().base_lr() / outer.learning_rate().base_lr();
}

bool NameMatches(const std::string& pattern, const Param& param) {
  return fnmatch(pattern.c_str(), param.name.c_str(), 0) == 0;
}

bool Takes(const UpdateGroup& group, const Param& param) {
  const auto matches = [&](const std::string& pattern) { return NameMatches(pattern, param); };
  return (group.patterns.empty() || std::ranges::any_of(group.patterns, matches)) &&
         (!group.needs_matrices || param.shape.rank() > 1);
}

}  // namespace

std::unique_ptr<Updater> CreateUpdater(const UpdaterProto& conf, const std::string& place,
                                       const Setting& setting) {
  std::unique_ptr<Updater> updater = Registry::Global().Create<Updater>(conf.user_type());
  if (!updater->Supports(MasterType(setting.dtype)))
    Fail("it cannot compute in {}; change the job's precision", NameOf(MasterType(setting.dtype)));
  WarnOfUnreadBlocks(conf, Registry::Global().Find<Updater>(conf.user_type())->about, place);
  return updater;
}

std::vector<UpdateGroup> ReadGroups(const Job& job, const Setting& setting,
                                    std::unique_ptr<Updater> created) {
  const UpdaterProto& outer = job.proto().updater();
  std::vector<UpdateGroup> groups;
  for (const UpdaterProto& own : outer.group()) {
    const UpdaterProto conf = WithDefaults(own, outer);
    const std::string where = job.Where(fmt::format("updater.group[{}]", groups.size()));
    UpdateGroup& group = groups.emplace_back(UpdateGroup{
        fmt::format("{}: updater group {} ({})", where, groups.size() + 1, TypeOf(conf)),
        {own.param().begin(), own.param().end()}});
    At(group.place, [&] {
      if (group.patterns.empty()) Fail("it needs params, such as param: \"*/bias\"");
      if (own.group_size() > 0) Fail("a group cannot have groups of its own");
      if (own.has_clip_norm() || own.has_clip_low() || own.has_clip_high())
        Fail("all groups share the clipping; move its settings into the updater itself");
      group.rate_scale = RateScale(own, outer);
      ChooseUpdater(conf, setting, nullptr, group);
    });
  }
  UpdateGroup& last = groups.emplace_back(
      UpdateGroup{fmt::format("{}: updater ({})", job.Where("updater"), TypeOf(outer))});
  At(last.place, [&] { ChooseUpdater(outer, setting, std::move(created), last); });
  return groups;
}

void AssignToGroups(const ParamStore& params, std::span<UpdateGroup> groups) {
  std::vector<std::string> names;
  for (const Param& param : params.params()) names.push_back(param.name);
  for (const UpdateGroup& group : groups) {
    for (const std::string& pattern : group.patterns) {
      if (std::ranges::none_of(params.params(), std::bind_front(NameMatches, pattern)))
        Fail("{}: no param's name matches \"{}\"{}", group.place, pattern, Suggest(pattern, names));
    }
  }
  for (const Param* param : UpdatedParams(params)) {
    const auto group =
        std::ranges::find_if(groups, [&](const UpdateGroup& each) { return Takes(each, *param); });
    if (group == groups.end()) {
      Fail(
          "{}: Muon is for matrices, and param \"{}\" is {}. Give the updater another type, such "
          "as "
          "kAdamW, and add group {{ type: kMuon param: \"*/weight\" }}",
          groups.back().place, param->name, param->shape.ToString());
    }
    group->params.push_back(param);
  }
}

std::vector<const Param*> UpdatedParams(const ParamStore& params) {
  std::vector<const Param*> updated;
  for (const ParamGroup& group : params.groups()) {
    if (group.kind == ParamGroup::Kind::kByUpdater)
      updated.insert(updated.end(), group.params.begin(), group.params.end());
  }
  return updated;
}

Blob ChunksOf(std::span<const Param* const> params, double weight_decay, bool averages,
              Device& device) {
  std::vector<UpdateChunk> chunks;
  for (const Param* param : params) {
    UpdateChunk chunk = WholeChunk(*param, weight_decay);
    if (!averages) chunk.grad_scale = 1;
    for (int64_t left = chunk.count; left > 0; left -= chunk.count, chunk.offset += chunk.count) {
      chunk.count = std::min<int64_t>(left, UpdateChunk::kLength);
      chunks.push_back(chunk);
    }
  }
  Blob blob({std::ssize(chunks), sizeof(UpdateChunk)}, DType::kUInt8, device);
  device.Copy(blob.raw(), chunks.data(), blob.bytes());
  return blob;
}

}  // namespace lamina
