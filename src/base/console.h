#pragma once

#include <set>
#include <string>

namespace lamina {

// While one lives, it takes the place of standard error for the calling thread, and long work gives
// it turns in which to look for an interrupt. It is for a host such as an interpreter.
class Console {
 public:
  Console();
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  virtual ~Console();

  // The calling thread's, or null.
  static Console* Current();

  virtual void Write(bool warning, const std::string& line) = 0;
  // These two stand for ShowStatus and TerminalWidth.
  virtual void ShowStatus(const std::string& line) = 0;
  virtual int Width() = 0;
  // It may throw, which ends the work.
  virtual void Poll() = 0;

  std::set<std::string> said;  // The lines that are not to be repeated.

 private:
  Console* previous_;
};

// Long work calls this at least a few times a second.
inline void PollConsole() {
  if (Console* console = Console::Current()) console->Poll();
}

}  // namespace lamina
