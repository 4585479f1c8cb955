// The log, on standard error. glog carries it, so a program that sets glog up gets it too.
#pragma once

#include <fmt/format.h>

#include <string>
#include <utility>

namespace lamina {

void LogLine(bool warning, const std::string& line);
// With glog's own prefix, of the severity E, as SINGA's reports had.
void LogWithPrefix(const std::string& line);

template <class... Args>
void Note(fmt::format_string<Args...> format, Args&&... args) {
  LogLine(false, fmt::format(format, std::forward<Args>(args)...));
}

// Whether this is the first call with that line.
bool IsNews(const std::string& line);

template <class... Args>
void NoteOnce(fmt::format_string<Args...> format, Args&&... args) {
  const std::string line = fmt::format(format, std::forward<Args>(args)...);
  if (IsNews(line)) LogLine(false, line);
}

// The same warning is given once, however many of a job's nets have the cause.
template <class... Args>
void Warn(fmt::format_string<Args...> format, Args&&... args) {
  LogLine(true, fmt::format(format, std::forward<Args>(args)...));
}

// All ranks would say the same, so all but one are silent.
void SilenceLog(bool silent);

// On a terminal, keeps `line` below the log until the next call or log line. An empty one clears
// it.
void ShowStatus(const std::string& line);
// The columns of the terminal that standard error is, or 0 if it is none.
int TerminalWidth();

}  // namespace lamina
