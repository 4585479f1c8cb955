#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>

namespace lamina {

// Gathers the images that cannot be read, so that all are named at once.
class ImageFaults {
 public:
  // From any thread. `place` goes in front of what `read` throws.
  void Try(int64_t index, const std::string& place, const std::function<void()>& read);
  bool Has(int64_t index) const { return faults_.contains(index); }

  // Throws Error if there is any, unless they may be skipped and some of the `count` images are
  // left.
  void Report(int64_t count, bool skip_bad) const;

 private:
  std::mutex mutex_;
  std::map<int64_t, std::string> faults_;
};

}  // namespace lamina
