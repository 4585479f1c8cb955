#include "interop/huggingface/hub_client.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>

#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "runtime/module.h"

namespace lamina::huggingface {

namespace fs = std::filesystem;

namespace {

// The value of the first that is set and not empty.
std::optional<std::string> Variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return std::nullopt;
}

bool IsSwitchedOn(const char* variable) {
  std::string value = Variable({variable}).value_or("");
  for (char& c : value) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

fs::path ExpandHome(const std::string& path) {
  if (!path.starts_with("~/")) return path;
  const std::optional<std::string> home = Variable({"HOME"});
  if (!home) Fail("HOME is not set, so set HF_HOME to a folder for downloads");
  return *home + path.substr(1);
}

fs::path HubHome() {
  const std::string caches = Variable({"XDG_CACHE_HOME"}).value_or("~/.cache");
  return ExpandHome(Variable({"HF_HOME"}).value_or(caches + "/huggingface"));
}

std::string FindToken() {
  constexpr int64_t kLongestToken = 1 << 16;
  if (IsSwitchedOn("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return "";
  std::string token = Variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}).value_or("");
  if (token.empty()) {
    const std::optional<std::string> named = Variable({"HF_TOKEN_PATH"});
    const fs::path file = named ? ExpandHome(*named) : HubHome() / "token";
    if (std::error_code missing; fs::exists(file, missing)) token = ReadText(file, kLongestToken);
  }
  std::erase_if(token, [](unsigned char c) { return std::isgraph(c) == 0; });
  return token;
}

std::optional<int64_t> CountIn(const std::string& text) {
  int64_t count = -1;
  const char* end = text.data() + text.size();
  return std::from_chars(text.data(), end, count).ptr == end && count >= 0 ? std::optional(count)
                                                                           : std::nullopt;
}

// It will name a file in the cache.
std::string HashIn(std::string value, const char* header) {
  if (value.starts_with("W/")) value.erase(0, 2);
  std::erase(value, '"');
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-'; };
  if (value.empty() || !std::ranges::all_of(value, is_plain))
    FailRun("the answer has no usable {} header, so it is not the hub's; see HF_ENDPOINT", header);
  return value;
}

}  // namespace

fs::path HubCacheFolder() {
  const std::optional<std::string> named = Variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  return named ? ExpandHome(*named) : HubHome() / "hub";
}

bool HubIsOffline() {
  return IsSwitchedOn("HF_HUB_OFFLINE") || IsSwitchedOn("TRANSFORMERS_OFFLINE");
}

HubClient::HubClient()
    : endpoint_(Variable({"HF_ENDPOINT"}).value_or("https://huggingface.co")), token_(FindToken()) {
  endpoint_.erase(endpoint_.find_last_not_of('/') + 1);
  LoadOwnModule("curl");
  http_ = Registry::Global().Create<HttpClient>(kBuiltIn);
  At("HF_ENDPOINT", [&] { http_->OriginOf(endpoint_); });
}

HttpResponse HubClient::Send(const std::string& path,
                             const std::function<void(std::string_view)>& receive) {
  constexpr int kMostRedirects = 10;
  const std::string home = http_->OriginOf(endpoint_);
  HttpRequest request{.url = endpoint_ + '/' + path, .receive = receive};
  if (const auto seconds = CountIn(Variable({"HF_HUB_DOWNLOAD_TIMEOUT"}).value_or("")))
    request.timeout_seconds = *seconds;
  std::map<std::string, std::string> from_hub;
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    const std::string origin = http_->OriginOf(request.url);
    if (home.starts_with("https:") && !origin.starts_with("https:"))
      FailRun("the hub redirects to {}, which is not encrypted", origin);
    request.bearer_token = origin == home ? token_ : "";
    HttpResponse response = At(origin, [&] { return http_->Send(request); });
    for (const auto& header : response.headers) {
      if (header.first.starts_with("x-")) from_hub.insert(header);
    }
    if (response.redirect.empty()) {
      from_hub.merge(response.headers);
      return {response.status, std::move(from_hub)};
    }
    request.url = response.redirect;
  }
  FailRun("the hub redirects more than {} times", kMostRedirects);
}

void HubClient::RequireSuccess(const HttpResponse& response) const {
  if (response.status == 401 || response.status == 403) {
    Fail(
        "{} refuses it with the status {}. There is no such folder or model, or the model is "
        "private or gated, and {}",
        endpoint_, response.status,
        token_.empty() ? "needs a token in HF_TOKEN" : "your token gives no access to it");
  }
  if (response.status != 200) FailRun("{} answers with the status {}", endpoint_, response.status);
}

std::optional<RemoteFile> HubClient::Describe(const std::string& path) {
  HttpResponse response = Send(path, nullptr);
  if (response.status == 404) return std::nullopt;
  RequireSuccess(response);
  // A large file is kept on another host, and the hub's redirect describes it.
  const auto either = [&](const char* linked, const char* own) {
    return response.headers[response.headers.contains(linked) ? linked : own];
  };
  return RemoteFile{HashIn(response.headers["x-repo-commit"], "X-Repo-Commit"),
                    HashIn(either("x-linked-etag", "etag"), "ETag"),
                    CountIn(either("x-linked-size", "content-length"))};
}

void HubClient::Download(const std::string& path, const RemoteFile& file, const fs::path& to) {
  constexpr int64_t kWorthMentioning = 1'000'000;
  const std::string name = fs::path(path).filename();
  const std::string size = file.bytes ? FormatBytes(*file.bytes) : "an unknown size";
  if (file.bytes.value_or(kWorthMentioning) >= kWorthMentioning)
    Note("downloading {}, of {}", name, size);
  const bool on_terminal = TerminalWidth() > 0;
  const bool quiet = IsSwitchedOn("HF_HUB_DISABLE_PROGRESS_BARS");
  const Stopwatch since_start;
  Stopwatch since_shown;
  int64_t received = 0;
  AtomicFile out(to);
  const auto receive = [&](std::string_view bytes) {
    received += std::ssize(bytes);
    if (received > file.bytes.value_or(received))
      FailRun("it sends more than the {} it announced", size);
    out.Write(bytes);
    if (quiet || since_shown.seconds() < (on_terminal ? 0.25 : 10)) return;
    since_shown = {};
    const auto rate = static_cast<int64_t>(static_cast<double>(received) / since_start.seconds());
    const std::string line =
        fmt::format("{}  {} of {}  {}/s", name, FormatBytes(received), size, FormatBytes(rate));
    on_terminal ? ShowStatus(line) : Note("{}", line);
  };
  At("downloading " + name, [&] {
    RequireSuccess(Send(path, receive));
    if (received < file.bytes.value_or(0))
      FailRun("it ended after {} of {}", FormatBytes(received), size);
  });
  if (on_terminal) ShowStatus("");
  out.Commit();
}

}  // namespace lamina::huggingface
