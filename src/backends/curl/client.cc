// HttpClient, by libcurl, which itself reads the variables that name proxies.
#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <exception>
#include <memory>

#include "base/fail.h"
#include "base/http.h"
#include "lamina/plugin.h"
#include "lamina/version.h"
#include "runtime/module.h"

namespace lamina {
namespace {

std::string InLowerCase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

// What libcurl's callbacks work on.
struct Transfer {
  CURL* curl;
  const HttpRequest* request;
  HttpResponse response{};
  std::exception_ptr failure{};  // It may not pass through libcurl.

  static size_t OnHeader(char* bytes, size_t, size_t size, void* self) {
    const std::string_view line(bytes, size);
    const size_t colon = line.find(':');
    if (colon == std::string_view::npos) return size;
    std::string value(line.substr(colon + 1));
    value.erase(value.find_last_not_of(" \t\r\n") + 1).erase(0, value.find_first_not_of(" \t"));
    static_cast<Transfer*>(self)->response.headers[InLowerCase(line.substr(0, colon))] = value;
    return size;
  }

  static size_t OnBody(char* bytes, size_t, size_t size, void* self) {
    Transfer& transfer = *static_cast<Transfer*>(self);
    try {
      if (transfer.Status() == 200) transfer.request->receive({bytes, size});
      return size;
    } catch (...) {
      transfer.failure = std::current_exception();
      return 0;
    }
  }

  long Status() const {
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
  }
};

class CurlClient : public HttpClient {
 public:
  HttpResponse Send(const HttpRequest& request) override {
    if (!OriginOf(request.url).starts_with("http")) Fail("{} is not an HTTP address", request.url);
    CURL* curl = curl_.get();
    if (curl == nullptr) FailRun("libcurl could not start");
    Transfer transfer{curl, &request};
    std::array<char, CURL_ERROR_SIZE> why{};
    curl_easy_reset(curl);  // Open connections stay.
    curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "lamina/" LAMINA_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOBODY, request.receive ? 0L : 1L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, long{request.timeout_seconds});
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, long{request.timeout_seconds});
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, why.data());
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, Transfer::OnHeader);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Transfer::OnBody);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
    if (!request.bearer_token.empty()) {
      curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request.bearer_token.c_str());
    }
    TrustCertificates();

    const CURLcode code = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
    if (transfer.failure) std::rethrow_exception(transfer.failure);
    if (code != CURLE_OK) FailRun("{}", why[0] != '\0' ? why.data() : curl_easy_strerror(code));
    transfer.response.status = transfer.Status();
    const char* redirect = nullptr;
    curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
    if (redirect != nullptr) transfer.response.redirect = redirect;
    return std::move(transfer.response);
  }

  std::string OriginOf(const std::string& url) const override {
    const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
    const bool valid = curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) == CURLUE_OK;
    const auto part = [&](CURLUPart which) {
      char* text = nullptr;
      if (!valid || curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT) != CURLUE_OK)
        Fail("\"{}\" is not an address such as https://huggingface.co", url);
      return InLowerCase(std::unique_ptr<char, decltype(&curl_free)>(text, curl_free).get());
    };
    return fmt::format("{}://{}:{}", part(CURLUPART_SCHEME), part(CURLUPART_HOST),
                       part(CURLUPART_PORT));
  }

 private:
  // Python's clients and the curl program read these variables, and libcurl does not. A later one
  // wins.
  void TrustCertificates() const {
    for (const auto& [variable, option] : {std::pair{"SSL_CERT_DIR", CURLOPT_CAPATH},
                                           {"SSL_CERT_FILE", CURLOPT_CAINFO},
                                           {"CURL_CA_BUNDLE", CURLOPT_CAINFO},
                                           {"REQUESTS_CA_BUNDLE", CURLOPT_CAINFO}}) {
      const char* path = std::getenv(variable);
      if (path != nullptr && *path != '\0') curl_easy_setopt(curl_.get(), option, path);
    }
  }

  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace

LAMINA_REGISTER(registry) { registry.Add<CurlClient>(kBuiltIn); }

}  // namespace lamina
