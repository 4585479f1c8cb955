// An HTTP server on 127.0.0.1, which answers one request on each connection.
#pragma once

#include <arpa/inet.h>
#include <fmt/format.h>
#include <sys/socket.h>

#include <array>
#include <functional>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "base/file.h"

namespace lamina::test {

class LoopbackServer {
 public:
  struct Response {
    int status = 200;
    std::string headers{};  // Each ends in "\r\n".
    std::string body{};
    size_t withheld = 0;  // The connection closes with this much of the body unsent.
  };
  using Handler = std::function<Response(const std::string& target)>;

  explicit LoopbackServer(Handler handler) : handler_(std::move(handler)) {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    if (bind(socket_.get(), generic, size) != 0 || listen(socket_.get(), 8) != 0 ||
        getsockname(socket_.get(), generic, &size) != 0)
      throw std::runtime_error("cannot listen: " + SystemMessage());
    url_ = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
    thread_ = std::jthread([this] { Serve(); });
  }
  LoopbackServer(const LoopbackServer&) = delete;
  LoopbackServer& operator=(const LoopbackServer&) = delete;
  ~LoopbackServer() { shutdown(socket_.get(), SHUT_RDWR); }

  const std::string& url() const { return url_; }
  // The whole text of each request since the last call.
  std::vector<std::string> TakeRequests() {
    const std::lock_guard lock(mutex_);
    return std::exchange(requests_, {});
  }

 private:
  void Serve() {
    for (FileDescriptor client;
         (client = FileDescriptor(accept(socket_.get(), nullptr, nullptr))).valid();) {
      Answer(client.get());
      shutdown(client.get(), SHUT_RDWR);
    }
  }

  void Answer(int client) {
    std::string request;
    while (!request.ends_with("\r\n\r\n")) {
      std::array<char, 1024> bytes{};
      const ssize_t count = recv(client, bytes.data(), bytes.size(), 0);
      if (count <= 0) return;
      request.append(bytes.data(), count);
    }
    const std::lock_guard lock(mutex_);
    requests_.push_back(request);
    const size_t start = request.find(' ') + 1;
    const Response response = handler_(request.substr(start, request.find(' ', start) - start));
    std::string text =
        fmt::format("HTTP/1.1 {} -\r\nConnection: close\r\nContent-Length: {}\r\n{}\r\n",
                    response.status, response.body.size(), response.headers);
    if (request.starts_with("GET"))
      text += response.body.substr(0, response.body.size() - response.withheld);
    send(client, text.data(), text.size(), MSG_NOSIGNAL);
  }

  Handler handler_;
  FileDescriptor socket_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::string url_;
  std::mutex mutex_;
  std::vector<std::string> requests_;
  std::jthread thread_;  // Last, as its destructor waits.
};

}  // namespace lamina::test
