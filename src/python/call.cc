#include "python/call.h"

#include <mutex>

#include "base/unicode.h"

namespace lamina::python {

Call::Call(nb::handle display, std::atomic<bool>* stop)
    : display_(display),
      stop_(stop),
      width_(display.is_none() ? 0 : nb::cast<int>(display.attr("width"))) {
  if (stop_ != nullptr) *stop_ = false;
}

void Call::Run(const std::string& device, const std::function<void()>& work) {
  static std::recursive_mutex gpu_mutex;
  try {
    const nb::gil_scoped_release release;
    std::unique_lock lock(gpu_mutex, std::defer_lock);
    if (device != "cpu" && OpenDevice(device.empty() ? "auto" : device).kind() == DeviceKind::kGpu)
      lock.lock();
    work();
  } catch (...) {
    if (!raised_) raised_ = std::current_exception();
  }
  ShowStatus("");
  if (raised_) std::rethrow_exception(raised_);
}

void Call::InPython(const std::function<void()>& python) {
  const nb::gil_scoped_acquire acquire;
  try {
    python();
  } catch (const nb::python_error&) {
    if (!raised_) raised_ = std::current_exception();
    if (stop_ != nullptr) *stop_ = true;
  }
}

void Call::Write(bool warning, const std::string& line) {
  ShowStatus("");
  if (!warning && display_.is_none()) return;
  InPython([&] {
    if (!warning) {
      display_.attr("line")(ToStr(line));
    } else if (PyErr_WarnEx(WarningClass().ptr(), MendUtf8(line).c_str(), 2) != 0) {
      throw nb::python_error();
    }
  });
}

void Call::ShowStatus(const std::string& line) {
  if (width_ == 0 || (line.empty() && !shows_status_)) return;
  shows_status_ = !line.empty();
  InPython([&] { display_.attr("status")(ToStr(line)); });
}

void Call::Poll() {
  constexpr double kSecondsBetween = 0.05;  // Another thread may hold the GIL for 5 ms.
  if (since_poll_.seconds() > kSecondsBetween) {
    InPython([] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    });
    since_poll_ = {};
  }
  if (raised_ && stop_ == nullptr) std::rethrow_exception(raised_);
}

}  // namespace lamina::python
