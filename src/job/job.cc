#include "lamina/job.h"

#include <optional>
#include <system_error>
#include <utility>

#include "base/fail.h"
#include "base/file.h"
#include "base/unicode.h"
#include "job/blocks.h"
#include "job/imports.h"
#include "job/override.h"
#include "job/parse.h"
#include "lamina/registry.h"
#include "runtime/module.h"

namespace lamina {

namespace fs = std::filesystem;

namespace {

// The error, if the assignment is to a layer and fails, and may succeed once blocks are expanded.
std::optional<std::string> ErrorBeforeExpansion(const JobProto& job,
                                                const std::string& assignment) {
  if (!assignment.starts_with("layer.") && !assignment.starts_with("neuralnet.layer."))
    return std::nullopt;
  if (!UsesBlocks(job.neuralnet())) return std::nullopt;
  try {
    JobProto trial = job;
    Override(trial, assignment);
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace

Job::Job(JobProto proto, std::string origin)
    : proto_(std::move(proto)), origin_(std::move(origin)) {}

Job Job::FromFile(const fs::path& path, const std::vector<std::string>& overrides) {
  constexpr int64_t kLargestJobFile = 64'000'000;
  Job job({}, path.string());
  job.folder_ = fs::absolute(path).parent_path();
  job.Read(ReadText(path, kLargestJobFile), overrides);
  if (!job.proto_.has_name()) job.proto_.set_name(path.stem().string());
  return job;
}

Job Job::FromText(const std::string& text, const std::string& origin) {
  Job job({}, origin);
  job.Read(text, {});
  return job;
}

// Twice: once to find the plugins, and once with their settings known.
void Job::Read(const std::string& bytes, const std::vector<std::string>& overrides) {
  const std::string text = At(origin_, [&] { return NormalizeText(bytes); });
  if (text.find('\0') != std::string::npos) {
    Fail("{}: this is a binary file, and a job file is protobuf text", origin_);
  }
  for (const Extensions extensions : {Extensions::kSkipUnknown, Extensions::kRefuseUnknown}) {
    FieldLines lines;
    if (const auto mistake = ParseText(text, proto_, &lines, extensions)) {
      Fail("{}:{}:{}: {}", origin_, mistake->line, mistake->column, mistake->message);
    }
    for (const auto& [field, line] : lines) places_[field] = fmt::format("{}:{}", origin_, line);
    for (const std::string& assignment : overrides) {
      if (assignment.starts_with("plugin=")) Set(assignment);
    }
    LoadPlugins();
  }
  if (proto_.has_neuralnet()) AnchorImports(*proto_.mutable_neuralnet(), folder_);
  // Once the blocks are expanded, their arguments can change no more.
  std::vector<std::string> inside_blocks;
  for (const std::string& assignment : overrides) {
    ErrorBeforeExpansion(proto_, assignment) ? inside_blocks.push_back(assignment)
                                             : Set(assignment);
  }
  for (const std::string& assignment : inside_blocks) Set(assignment);
}

void Job::LoadPlugins() {
  for (int i = 0; i < proto_.plugin_size(); ++i) {
    std::error_code ignored;
    for (const fs::path& loaded : LoadedPlugins()) {
      const fs::path own = Locate(proto_.plugin(i));
      if (!fs::exists(own, ignored) && loaded.filename() == own.filename())
        proto_.set_plugin(i, loaded);
    }
    At(Where(fmt::format("plugin[{}]", i)), [&] { LoadPlugin(Locate(proto_.plugin(i))); });
  }
}

void Job::Set(const std::string& assignment) {
  const std::string place = "--set " + assignment;
  const std::optional<std::string> first_error = ErrorBeforeExpansion(proto_, assignment);
  if (first_error) ExpandBlocks(*this);
  const std::vector<std::string> fields = At(place, [&] {
    try {
      return Override(proto_, assignment);
    } catch (const UseWasExpanded& error) {
      throw Error(first_error.value_or(error.what()));
    }
  });
  for (const std::string& field : fields) {
    std::erase_if(places_, [&](const auto& entry) {
      return entry.first.starts_with(field + ".") || entry.first.starts_with(field + "[");
    });
    places_[field] = place;
  }
  LoadPlugins();
}

std::string Job::Where(std::string field) const {
  while (!places_.contains(field)) {
    const size_t cut = field.find_last_of(".[");
    if (cut == std::string::npos) return origin_;
    field.resize(cut);
  }
  return places_.at(field);
}

fs::path Job::Locate(const std::string& path) const {
  if (IsInMemory(path)) return path;
  std::error_code ignored;
  const bool beside_job = Glob(path).empty() && !Glob(folder_ / path).empty();
  const fs::path found = fs::absolute(beside_job ? folder_ / path : fs::path(path));
  // "a/../b" is not "b" where a is a link.
  const fs::path tidy = found.lexically_normal();
  return fs::equivalent(tidy, found, ignored) ? tidy : found;
}

}  // namespace lamina
