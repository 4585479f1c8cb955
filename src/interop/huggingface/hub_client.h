// Requests to the Hugging Face hub, as its environment variables set them up.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "base/http.h"

namespace lamina::huggingface {

std::filesystem::path HubCacheFolder();
bool HubIsOffline();

struct RemoteFile {
  std::string commit;
  std::string etag;  // It names the file's contents.
  std::optional<int64_t> bytes;
};

// A `path` is such as "owner/model/resolve/main/config.json". The methods throw Error if the hub
// refuses, and RunError if it cannot be reached or fails.
class HubClient {
 public:
  HubClient();

  // Nothing if there is no such file.
  std::optional<RemoteFile> Describe(const std::string& path);
  // Shows its progress. `to` appears only when it is whole.
  void Download(const std::string& path, const RemoteFile& file, const std::filesystem::path& to);

 private:
  // Follows redirects. The headers are those of all responses, of which the first one's "x-"
  // headers and the last one's others win.
  HttpResponse Send(const std::string& path, const std::function<void(std::string_view)>& receive);
  void RequireSuccess(const HttpResponse& response) const;

  std::string endpoint_;
  std::string token_;
  std::unique_ptr<HttpClient> http_;
};

}  // namespace lamina::huggingface
