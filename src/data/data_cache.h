#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "lamina/data_reader.h"

namespace lamina {

// Lets jobs that run one after another open and read each input once.
class DataCache {
 public:
  struct Entry {
    std::shared_ptr<DataReader> reader;
    DataSpec spec;
    std::optional<Dataset> data{};  // What the reader gave, once it has been asked.
  };

  // The opened reader for an input layer with these settings.
  std::shared_ptr<Entry> Open(const std::string& type, const LayerProto& conf, DType real);

 private:
  void MakeRoom();

  std::map<std::string, std::shared_ptr<Entry>> entries_;
};

}  // namespace lamina
