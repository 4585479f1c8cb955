#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "data/fingerprint.h"
#include "lamina/data_reader.h"

namespace lamina {

// Lets jobs open, read, check and split each input once, and share its copy on a device.
class DataCache {
 public:
  struct Entry {
    std::string key;
    std::shared_ptr<DataReader> reader;
    DataSpec spec;
    std::optional<Dataset> data{};  // What the reader gave, once it has been asked.
  };

  // The opened reader for an input layer with these settings.
  std::shared_ptr<Entry> Open(const std::string& type, const LayerProto& conf, DType real);

  // What a job has made of some data.
  struct Derived {
    std::vector<Dataset> parts{};
    Fingerprint fingerprint{};
  };
  // Calls `make` unless it has done so for this key, which must say all that the result depends on.
  Derived Derive(const std::string& key, const std::function<Derived()>& make);
  // Forgets what no job has asked for since the last call, and what takes much of a device's
  // memory.
  void Trim();

 private:
  void MakeRoom();

  std::map<std::string, std::shared_ptr<Entry>> entries_;
  std::map<std::string, Derived> derived_, derived_before_;  // Since the last Trim, and before it.
};

}  // namespace lamina
