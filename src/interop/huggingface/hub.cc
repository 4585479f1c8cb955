// The hub's cache has a folder for each model, which holds:
//
//   refs/<revision>             the commit that a branch or a tag stood for
//   blobs/<etag>                the contents of a file
//   snapshots/<commit>/<name>   a link to its blob
//   .no_exist/<commit>/<name>   an empty file, which says that the commit has no such file
#include "interop/huggingface/hub.h"

#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "interop/huggingface/hub_client.h"

namespace lamina::huggingface {

namespace fs = std::filesystem;

namespace {

std::string WithSlashesAs(std::string_view replacement, const std::string& text) {
  std::string result;
  for (const char& c : text) result += c == '/' ? replacement : std::string_view(&c, 1);
  return result;
}

// Returns `file`.
fs::path MakeFolderOf(fs::path file) {
  std::error_code error;
  fs::create_directories(file.parent_path(), error);
  if (error) Fail("cannot make {}: {}; see HF_HOME", file.parent_path().string(), error.message());
  return file;
}

class Repository : public Source {
 public:
  Repository(const std::string& name, const std::string& revision)
      : name_(name), cache_(HubCacheFolder() / ("models--" + WithSlashesAs("--", name))) {
    commit_ = CachedCommit(revision);
    if (HubIsOffline()) {
      if (!commit_.empty()) return;
      Fail("there is no such folder, HF_HUB_OFFLINE is set, and the cache in {} lacks the model",
           cache_.parent_path().string());
    }
    try {
      AskForCommit(revision);
    } catch (const RunError& error) {
      if (commit_.empty()) throw;
      Warn("{}; using the copy in {}", error.what(), cache_.string());
      client_.reset();
    }
  }

 private:
  // Empty if there is none.
  std::string CachedCommit(const std::string& revision) const {
    constexpr int64_t kLongestRef = 1024;
    std::error_code missing;
    const fs::path ref = cache_ / "refs" / revision;
    std::string commit = fs::exists(ref, missing) ? ReadText(ref, kLongestRef) : revision;
    std::erase(commit, '\n');
    return IsPlainPath(commit) && fs::exists(cache_ / "snapshots" / commit, missing) ? commit : "";
  }

  void AskForCommit(const std::string& revision) {
    const std::optional<RemoteFile> config =
        client_.emplace().Describe(PathOnHub(revision, "config.json"));
    if (!config)
      Fail("there is no such folder, and the hub has no such model or revision with a config.json");
    if (config->commit != commit_ && config->commit != revision)
      WriteFile(MakeFolderOf(cache_ / "refs" / revision), config->commit);
    commit_ = config->commit;
  }

  std::string PathOnHub(const std::string& revision, const std::string& file) const {
    return fmt::format("{}/resolve/{}/{}", name_, WithSlashesAs("%2F", revision), file);
  }

  std::optional<fs::path> Fetch(const std::string& name) override {
    fs::path link = cache_ / "snapshots" / commit_ / name;
    const fs::path absence = cache_ / ".no_exist" / commit_ / name;
    std::error_code error;
    if (fs::exists(link, error)) return link;
    if (fs::exists(absence, error)) return std::nullopt;
    if (!client_) {
      NoteOnce("the cache has no {}, so the model is taken to have none", name);
      return std::nullopt;
    }
    const std::optional<RemoteFile> remote = client_->Describe(PathOnHub(commit_, name));
    if (!remote) {
      WriteFile(MakeFolderOf(absence), "");
      return std::nullopt;
    }
    const fs::path blob = MakeFolderOf(cache_ / "blobs" / remote->etag);
    if (!fs::exists(blob, error)) client_->Download(PathOnHub(commit_, name), *remote, blob);
    // The blob serves even if another process has made the link, or the file system has none.
    fs::create_symlink(blob.lexically_relative(link.parent_path()), MakeFolderOf(link), error);
    return fs::exists(link, error) ? link : blob;
  }

  std::string name_;
  fs::path cache_;
  std::string commit_;
  std::optional<HubClient> client_;  // None while offline.
};

}  // namespace

std::unique_ptr<Source> OpenRepository(const std::string& repository, const std::string& revision) {
  return std::make_unique<Repository>(repository, revision);
}

}  // namespace lamina::huggingface
