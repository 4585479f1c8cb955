#pragma once

#include <functional>
#include <set>
#include <string>

namespace lamina {

// A destination for the log other than standard error.
struct LogSink {
  std::function<void(bool warning, const std::string& line)> write;
  std::set<std::string> said{};  // The lines that are not to be repeated.
};

// While it lives, what the calling thread logs goes to `sink`, or to standard error if that is
// null.
class LogRedirect {
 public:
  explicit LogRedirect(LogSink* sink);
  LogRedirect(const LogRedirect&) = delete;
  LogRedirect& operator=(const LogRedirect&) = delete;
  ~LogRedirect();

 private:
  LogSink* previous_;
};

// While it lives, what the calling thread logs is dropped, but for warnings.
class WarningsOnly {
 public:
  WarningsOnly();

 private:
  LogSink sink_;
  LogRedirect redirect_{&sink_};
};

// While it lives, all that the calling thread logs is dropped.
class Silence {
 private:
  LogSink sink_{[](bool, const std::string&) {}};
  LogRedirect redirect_{&sink_};
};

// From now on, each line passes through `reword` on its way to standard error.
void RewordLog(std::function<std::string(const std::string&)> reword);

}  // namespace lamina
