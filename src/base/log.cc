#include "base/log.h"

#include <glog/logging.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>
#include <string_view>
#include <utility>

#include "base/console.h"
#include "base/log_redirect.h"

namespace lamina {
namespace {

struct LogState {
  std::mutex mutex;
  std::set<std::string> said;
  std::function<std::string(const std::string&)> reword;
  bool status_shown = false;
  bool silent = false;
};

thread_local LogSink* redirected_to = nullptr;
thread_local Console* own_console = nullptr;

LogState& State() {
  static LogState state;
  return state;
}

void ReplaceStatus(LogState& state, const std::string& line) {
  if (state.silent) return;
  if (state.status_shown || !line.empty()) std::fprintf(stderr, "\r%s\x1b[K", line.c_str());
  state.status_shown = !line.empty();
}

void StartLine(LogState& state) {
  if (!google::IsGoogleLoggingInitialized()) {
    FLAGS_logtostderr = true;
    FLAGS_log_prefix = false;
    google::InitGoogleLogging("lamina");
  }
  ReplaceStatus(state, "");
}

}  // namespace

Console::Console() : previous_(std::exchange(own_console, this)) {}
Console::~Console() { own_console = previous_; }
Console* Console::Current() { return own_console; }

LogRedirect::LogRedirect(LogSink* sink) : previous_(std::exchange(redirected_to, sink)) {}
LogRedirect::~LogRedirect() { redirected_to = previous_; }

WarningsOnly::WarningsOnly()
    : sink_{[outer = redirected_to](bool warning, const std::string& line) {
        const LogRedirect redirect(outer);
        if (warning) LogLine(true, line);
      }} {}

bool IsNews(const std::string& line) {
  if (redirected_to != nullptr) return redirected_to->said.insert(line).second;
  if (own_console != nullptr) return own_console->said.insert(line).second;
  const std::lock_guard lock(State().mutex);
  return State().said.insert(line).second;
}

void LogLine(bool warning, const std::string& line) {
  if (LogSink* sink = redirected_to) {
    const LogRedirect while_writing(nullptr);  // In case the sink itself logs.
    if (!warning || sink->said.insert(line).second) sink->write(warning, line);
    return;
  }
  if (own_console != nullptr) {
    if (!warning || IsNews(line)) own_console->Write(warning, line);
    return;
  }
  LogState& state = State();
  const std::lock_guard lock(state.mutex);
  if (state.silent || (warning && !state.said.insert(line).second)) return;
  StartLine(state);
  const std::string text = state.reword ? state.reword(line) : line;
  if (warning) {
    LOG(WARNING) << "warning: " << text;
  } else {
    LOG(INFO) << text;
  }
}

void RewordLog(std::function<std::string(const std::string&)> reword) {
  const std::lock_guard lock(State().mutex);
  State().reword = std::move(reword);
}

void LogWithPrefix(const std::string& line) {
  LogState& state = State();
  const std::lock_guard lock(state.mutex);
  if (state.silent) return;
  StartLine(state);
  const bool had_prefix = std::exchange(FLAGS_log_prefix, true);
  FLAGS_log_year_in_prefix = false;
  LOG(ERROR) << line;
  FLAGS_log_prefix = had_prefix;
}

void SilenceLog(bool silent) {
  const std::lock_guard lock(State().mutex);
  State().silent = silent;
}

void ShowStatus(const std::string& line) {
  if (own_console != nullptr) return own_console->ShowStatus(line);
  LogState& state = State();
  const std::lock_guard lock(state.mutex);
  ReplaceStatus(state, line);
}

int TerminalWidth() {
  if (own_console != nullptr) return own_console->Width();
  const char* term = std::getenv("TERM");
  if (isatty(STDERR_FILENO) == 0 || (term != nullptr && std::string_view(term) == "dumb")) return 0;
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace lamina
