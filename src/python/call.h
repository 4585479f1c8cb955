#pragma once

#include <atomic>
#include <exception>
#include <functional>

#include "base/console.h"
#include "base/stopwatch.h"
#include "python/bindings.h"

namespace lamina::python {

// One call from Python into the engine. It releases the GIL, turns the log into Python's warnings
// and output, and lets Python's signal handlers run.
class Call : private Console {
 public:
  // `display` is a lamina._display.Display, or None for warnings alone. If Python raises, as at
  // Ctrl-C, it sets `stop` and raises once the work has returned. Without `stop`, the work is
  // unwound.
  explicit Call(nb::handle display = nb::none(), std::atomic<bool>* stop = nullptr);

  // `work` may not touch Python's objects. Calls on GPUs take turns, since they share a stream.
  void Run(const std::string& device, const std::function<void()>& work);
  // From within the work: runs `python` with the GIL.
  void InPython(const std::function<void()>& python);

 private:
  void Write(bool warning, const std::string& line) override;
  void ShowStatus(const std::string& line) override;
  int Width() override { return width_; }
  void Poll() override;

  nb::handle display_;
  std::atomic<bool>* stop_;
  int width_;
  bool shows_status_ = false;
  Stopwatch since_poll_;
  std::exception_ptr raised_;
};

}  // namespace lamina::python
