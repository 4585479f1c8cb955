#include "model/load_weights.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "interop/singa/checkpoint.h"
#include "job/table_inputs.h"
#include "model/model_file.h"
#include "runtime/finite.h"

namespace lamina {
namespace {

using Names = std::vector<std::string>;

std::string SomeOf(const Names& names) {
  constexpr size_t kMostListed = 8;
  return fmt::format(
      "{}{}", fmt::join(std::span(names).first(std::min(names.size(), kMostListed)), ", "),
      names.size() > kMostListed ? fmt::format(" and {} more", names.size() - kMostListed) : "");
}

// One file, or the files that SINGA's workers wrote for one step.
struct Source {
  int index;  // In checkpoint_path.
  std::map<int64_t, std::string> paths;
};

std::vector<Source> SourcesOf(const JobProto& job) {
  std::vector<Source> sources;
  std::map<std::string, size_t> steps;
  for (int i = 0; i < job.checkpoint_path_size(); ++i) {
    const auto part = AsWorkersFile(job.checkpoint_path(i));
    const size_t at =
        part ? steps.emplace(part->step, sources.size()).first->second : sources.size();
    if (at == sources.size()) sources.push_back({i, {}});
    sources[at].paths[part ? part->worker : 0] = job.checkpoint_path(i);
  }
  return sources;
}

// A param, or a slice of one that has a name of its own.
struct Target {
  std::string name;
  Shape shape;
  const Param* param;
  int64_t offset = 0;
};

std::vector<Target> TargetsOf(const ParamStore& params) {
  std::vector<Target> targets;
  for (const Param& param : params.params()) {
    if (!param.from_file) targets.push_back({param.name, param.shape, &param});
    for (int i = 0; i < param.conf.slice_size(); ++i) {
      targets.push_back(
          {param.conf.slice(i).name(), SliceShape(param), &param, i * SliceShape(param).size()});
    }
  }
  return targets;
}

// The tensors whose names have that prefix, without it; or all, if there are none.
NamedBlobs Under(const std::string& prefix, const NamedBlobs& tensors) {
  NamedBlobs chosen;
  for (const auto& [name, blob] : tensors) {
    if (name.starts_with(prefix)) chosen[name.substr(prefix.size())] = blob;
  }
  return chosen.empty() ? tensors : chosen;
}

class Loader {
 public:
  Loader(const Job& job, const ParamStore& params, bool loads)
      : job_(job), params_(params), loads_(loads) {}

  void Run() {
    for (const Source& source : SourcesOf(job_.proto())) {
      At(job_.Where(fmt::format("checkpoint_path[{}]", source.index)), [&] { Read(source); });
    }
    if (!job_.proto().checkpoint_path().empty()) ReportFresh();
    for (const Param& param : params_.params()) {
      if (loads_ && !loaded_.contains(&param)) params_.Initialize(param);
    }
  }

 private:
  void Read(const Source& source) {
    const std::string& path = source.paths.begin()->second;
    const bool singas = IsSingaCheckpoint(path);
    std::map<std::string, std::vector<Blob>> stored;
    std::map<std::string, std::string> skipped;
    for (const auto& [worker, each] : source.paths) {
      TensorFile file = singas ? TensorFile{ReadSingaCheckpoint(each), {}} : ReadTensors(each);
      for (auto& [name, blob] : Under(job_.proto().checkpoint_prefix(), file.tensors))
        stored[name].push_back(std::move(blob));
      skipped.merge(file.skipped);
    }
    Names wanted, found, mismatched;
    for (const Target& target : TargetsOf(params_)) {
      wanted.push_back(target.name);
      if (skipped.contains(target.name))
        Fail("{}: its tensor \"{}\" is of type {}; save it as F32, F16 or BF16", path, target.name,
             skipped[target.name]);
      const auto parts = stored.extract(target.name);
      if (parts.empty()) continue;
      const Blob& first = parts.mapped()[0];
      const std::optional<Blob> values = singas ? Assemble(parts.mapped(), target.shape)
                                         : first.shape() == target.shape ? std::optional(first)
                                                                         : std::nullopt;
      if (values) {
        Take(path, target, values->As(target.param->dtype));
        found.push_back(target.name);
        continue;
      }
      mismatched.push_back(fmt::format("\"{}\" is {}, and the net's is {}", target.name,
                                       first.shape().ToString(), target.shape.ToString()));
      if (job_.proto().reset_mismatched()) continue;
      Fail("{}: its tensor {}; with reset_mismatched: true, that param starts afresh", path,
           mismatched.back());
    }
    Names unused;
    for (const auto& [name, blobs] : stored) {
      // A checkpoint's own state, and PyTorch's count of batches, which batch norm does not need.
      if (!name.starts_with("lamina/") && !name.ends_with(".num_batches_tracked"))
        unused.push_back(name);
    }
    if (found.empty() && !mismatched.empty())
      Fail("{}: none of its tensors fits: {}", path, mismatched[0]);
    if (found.empty())
      Fail("{}: none of its tensors ({}) has the name of a param ({}); see checkpoint_prefix", path,
           SomeOf(unused), SomeOf(wanted));
    if (!loads_) return;
    Note("loaded {} from {}: {}", Plural(std::ssize(found), "param"), path, SomeOf(found));
    for (const std::string& text : mismatched) Note("not loaded: its {}", text);
    if (!unused.empty()) Note("not loaded, since the net has no such param: {}", SomeOf(unused));
  }

  void Take(const std::string& path, const Target& target, const Blob& values) {
    if (FirstNonFinite(values))
      Fail("{}: its tensor \"{}\" holds values that are not finite in {}", path, target.name,
           NameOf(values.dtype()));
    const bool is_first = loaded_.insert(target.param).second;
    if (!loads_) return;
    if (is_first && target.shape != target.param->shape)  // The files may lack its other slices.
      params_.Initialize(*target.param);
    params_.Value(*target.param)
        .View(values.spec(), target.offset * SizeOf(values.dtype()))
        .CopyFrom(values);
  }

  void ReportFresh() const {
    const auto is_trained = [](const Param& param) { return param.users > 0; };
    const bool trains = std::ranges::any_of(params_.params(), is_trained);
    Names fresh, frozen;
    for (const Param& param : params_.params()) {
      if (loaded_.contains(&param) || param.from_file) continue;
      if (trains && !is_trained(param)) {
        Fail("{}: its param \"{}\" is neither in the train net nor in a checkpoint_path file",
             param.place, param.name);
      }
      const InitProto& init = param.conf.init();
      const bool drawn = init.type() != kConstant &&
                         (init.type() != kUniform || init.low() != init.high()) && !param.state;
      if (drawn || (param.update != Param::Update::kNone))
        (param.update == Param::Update::kNone ? frozen : fresh).push_back(param.name);
    }
    if (!fresh.empty()) Note("starting afresh: {}", SomeOf(fresh));
    if (!frozen.empty())
      Warn("in no file and not trained, so they stay random: {}", SomeOf(frozen));
  }

  const Job& job_;
  const ParamStore& params_;
  bool loads_;
  std::set<const Param*> loaded_;
};

const LayerProto& FirstOfType(const JobProto& job, LayerType type) {
  const auto& layers = job.neuralnet().layer();
  const auto found = std::ranges::find(layers, type, &LayerProto::type);
  return found == layers.end() ? LayerProto::default_instance() : *found;
}

}  // namespace

void LoadWeights(const Job& job, const ParamStore& params) {
  Loader(job, params, true).Run();
  params.RefreshHalfCopy();
}

void CheckWeights(const Job& job, const ParamStore& params) { Loader(job, params, false).Run(); }

std::optional<std::string> ChangeOfLabels(const JobProto& then, const JobProto& now) {
  if (TableOf(then) != nullptr && TableOf(now) != nullptr) {
    const auto encodings = [](TableFindingsProto found) {
      found.clear_format();
      return found.SerializeAsString();
    };
    if (encodings(TableOf(then)->found()) != encodings(TableOf(now)->found())) {
      return "the table's training rows have changed, so its columns would be encoded differently";
    }
  }
  if (FirstOfType(then, kTextInput).text_conf().vocabulary() !=
      FirstOfType(now, kTextInput).text_conf().vocabulary()) {
    return "the text now has other characters, so their ids would change";
  }
  if (FirstOfType(then, kTextInput).text_conf().tokenizer_json() !=
      FirstOfType(now, kTextInput).text_conf().tokenizer_json()) {
    return "the tokenizer has changed, so the ids would too";
  }
  for (const LayerType type : {kImageFolderInput, kTextInput}) {
    const auto& old_names = FirstOfType(then, type).store_conf().class_name();
    const auto& names = FirstOfType(now, type).store_conf().class_name();
    if (std::ranges::equal(old_names, names)) continue;
    return fmt::format("its classes are {}, and they are now {}",
                       SomeOf({old_names.begin(), old_names.end()}),
                       SomeOf({names.begin(), names.end()}));
  }
  return std::nullopt;
}

}  // namespace lamina
