// HTTP requests. The client is in the module "curl", so that only a download waits for it to load.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "lamina/registry.h"

namespace lamina {

struct HttpRequest {
  std::string url;
  std::string bearer_token{};
  // Gets the body of a response whose status is 200, in pieces. Without it, the method is HEAD.
  std::function<void(std::string_view)> receive{};
  int64_t timeout_seconds = 60;  // For connecting, and for any time in which nothing arrives.
};

struct HttpResponse {
  int64_t status = 0;
  std::map<std::string, std::string> headers{};  // Their names are in lower case.
  std::string redirect{};                        // An absolute URL, or empty.
};

class HttpClient : public Component {
 public:
  static constexpr std::string_view kFamily = "HTTP client";

  // It follows no redirect. Throws RunError unless a whole response arrives.
  virtual HttpResponse Send(const HttpRequest& request) = 0;
  // The scheme, host and port, as in "https://example.org:443". Throws Error if it is no URL.
  virtual std::string OriginOf(const std::string& url) const = 0;
};

}  // namespace lamina
