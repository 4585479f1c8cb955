#pragma once

#include <map>
#include <string>
#include <vector>

#include "job/block_file.h"
#include "lamina/job.h"

namespace lamina {

// The blocks that a job can use: its own, and those of the files that it imports.
class BlockCatalog {
 public:
  struct Entry {
    const BlockProto* conf;
    const BlockFile* file;  // Null for one of the job's own.
    std::string path;       // In that file, or in the job: "neuralnet.block[2]".
    bool used = false;
  };

  // The job must outlive it.
  explicit BlockCatalog(const Job& job);
  BlockCatalog(const BlockCatalog&) = delete;
  BlockCatalog& operator=(const BlockCatalog&) = delete;

  // Throws Error if there is no such block.
  const Entry& Use(const std::string& name);
  void WarnOfUnused() const;

  // The file and line of a field of `file`, or of the job if that is null.
  std::string Where(const BlockFile* file, const std::string& field) const {
    return file != nullptr ? file->Where(field) : job_.Where(field);
  }

 private:
  void Add(const Entry& entry);

  const Job& job_;
  std::vector<BlockFile> files_;
  std::map<std::string, Entry> entries_;
};

}  // namespace lamina
