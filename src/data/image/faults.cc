#include "data/image/faults.h"

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"

namespace lamina {

void ImageFaults::Try(int64_t index, const std::string& place, const std::function<void()>& read) {
  try {
    read();
  } catch (const RunError&) {
    throw;
  } catch (const Error& error) {
    const std::lock_guard lock(mutex_);
    faults_[index] = place + error.what();
  }
}

void ImageFaults::Report(int64_t count, bool skip_bad) const {
  constexpr int kMostNamed = 50;
  if (faults_.empty()) return;
  const bool all = std::ssize(faults_) == count;
  const bool skips = skip_bad && !all;
  std::string text = fmt::format("{} of {} cannot be read:", FormatCount(std::ssize(faults_)),
                                 Plural(count, "image"));
  int named = 0;
  for (const auto& [index, fault] : faults_) {
    if (skips || named++ < kMostNamed) text += "\n  " + fault;
  }
  if (!skips)
    Fail(
        "{}{}", text,
        all ? "" : "\nMend or remove them, or set the input layer's image_conf { skip_bad: true }");
  Warn("{}\nThey are skipped", text);
}

}  // namespace lamina
