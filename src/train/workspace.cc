#include "train/workspace.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <fstream>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "job/parse.h"
#include "job/text_inputs.h"
#include "report/event_file.h"

namespace lamina {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kJobHeading = "# The job as Lamina ran it.";

bool Present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

void MakeFolder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) Fail("cannot make the folder {}: {}", path.string(), error.message());
}

bool FileHolds(const TextProto& conf, const std::string& json) {
  try {
    return TokenizerJsonOf(conf) == json;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

fs::path Workspace::Locate(const Job& job) {
  const JobProto& conf = job.proto();
  fs::path path = conf.cluster().has_workspace()
                      ? fs::path(conf.cluster().workspace())
                      : "runs" / fs::path(conf.has_name() ? conf.name() : "job").relative_path();
  fs::path existing = fs::absolute(path / "checkpoint");
  while (!Present(existing)) existing = existing.parent_path();
  std::error_code ignored;
  if (!fs::is_directory(existing, ignored)) {
    Fail("the workspace cannot be {}: {} is not a folder", path.string(), existing.string());
  }
  if (access(existing.c_str(), W_OK | X_OK) != 0) {
    Fail("the workspace cannot be {}: {}: {}", path.string(), existing.string(), SystemMessage());
  }
  return path;
}

Workspace::Workspace(fs::path path) : path_(std::move(path)) {
  MakeFolder(path_ / "checkpoint");
  lock_ = FileDescriptor(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // Any other failure is a file system without locks.
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    Fail("another run is using the workspace {}; wait for it, or give this one --workspace",
         path_.string());
  }
  std::error_code ignored;
  for (const fs::path& folder : {path_, path_ / "checkpoint"}) {
    for (const fs::path& file :
         Glob(folder / fmt::format("*.safetensors{}*", AtomicFile::kTemporarySuffix)))
      fs::remove(file, ignored);
  }
}

void Workspace::RequireOwned() const {
  if (!lock_.valid() || IsStillAt(lock_.get(), path_)) return;
  FailRun(
      "the workspace {} was removed or moved during the run, so the run ends and writes nothing "
      "more there",
      path_.string());
}

fs::path Workspace::FileNamed(const std::string& name) const {
  RequireOwned();
  return path_ / name;
}

fs::path Workspace::checkpoint(int64_t step) const {
  return FileNamed(fmt::format("checkpoint/step{}.safetensors", step));
}

std::vector<fs::path> Workspace::CheckpointsNewestFirst() const {
  std::map<int64_t, fs::path, std::greater<>> by_step;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_ / "checkpoint")) {
    const std::string name = entry.path().filename();
    int64_t step = -1;
    if (name.starts_with("step")) std::from_chars(name.data() + 4, name.data() + name.size(), step);
    if (step >= 0 && entry.path() == checkpoint(step)) by_step[step] = entry.path();
  }
  std::vector<fs::path> paths;
  paths.reserve(by_step.size());
  for (const auto& [step, path] : by_step) paths.push_back(path);
  return paths;
}

void Workspace::KeepCheckpoints(int64_t step, int count) const {
  const std::vector<fs::path> all = CheckpointsNewestFirst();
  const auto newest = std::ranges::find(all, checkpoint(step));
  for (auto old = newest + std::min<int64_t>(count, all.end() - newest); old != all.end(); ++old) {
    std::error_code error;
    if (fs::remove(*old, error); error)
      Warn("cannot remove {}: {}", old->string(), error.message());
  }
}

fs::path Workspace::job_file() const {
  const fs::path usual = FileNamed("job.conf");
  std::string heading;
  std::getline(std::ifstream(usual), heading);
  return !Present(usual) || heading == kJobHeading ? usual : path_ / "job.lamina.conf";
}

void Workspace::ArchiveEarlierRun(JobProto& job, const std::vector<fs::path>& more) const {
  std::vector<fs::path> files = CheckpointsNewestFirst();
  std::ranges::copy_if(more, std::back_inserter(files), Present);
  std::ranges::copy(EventFile::In(path_), std::back_inserter(files));
  for (const fs::path& file :
       {model(), best(), metrics(), report(), members_table(), test_predictions(), job_file()}) {
    if (Present(file)) files.push_back(file);
  }
  if (files.empty()) return;
  fs::path archive;
  for (int n = 1; archive.empty() || Present(archive); ++n)
    archive = path_ / "previous" / std::to_string(n);
  for (const fs::path& file : files) {
    const fs::path to = archive / file.lexically_relative(path_);
    MakeFolder(to.parent_path());
    std::error_code error;
    for (std::string& named : *job.mutable_checkpoint_path()) {
      if (fs::equivalent(named, file, error)) named = fs::absolute(to);
    }
    fs::rename(file, to, error);
    if (error) FailRun("cannot move {} to {}: {}", file.string(), to.string(), error.message());
  }
  Note("moved the earlier run's files to {}", archive.string());
}

std::string Workspace::TextOf(JobProto job) const {
  for (LayerProto& layer : *job.mutable_neuralnet()->mutable_layer()) {
    if (!layer.text_conf().has_tokenizer_json()) continue;
    TextProto& text = *layer.mutable_text_conf();
    const std::string json = text.tokenizer_json();
    text.clear_tokenizer_json();
    if (text.has_tokenizer() && FileHolds(text, json)) continue;
    text.set_tokenizer(
        fs::absolute(FileNamed(fmt::format("tokenizer-{:016x}.json", StableHash(json)))));
    WriteFile(text.tokenizer(), json);
  }
  return PrintText(job);
}

void Workspace::WriteJob(const std::string& text) const {
  const fs::path path = job_file();
  if (path.filename() != "job.conf") {
    Note("the job.conf in the workspace is yours, so the job as it ran is in {}", path.string());
  }
  WriteFile(path, fmt::format("{}\n{}", kJobHeading, text));
}

}  // namespace lamina
