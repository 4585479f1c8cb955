#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "lamina/job.pb.h"

namespace lamina {

struct PlacedLayer;

// A job's settings, and where each was written, so that an error can name the line.
class Job {
 public:
  explicit Job(JobProto proto = {}, std::string origin = "job");
  // Both load the job's plugins, and throw Error on a mistake in the text. The rest is checked when
  // the job is planned.
  static Job FromFile(const std::filesystem::path& path,
                      const std::vector<std::string>& overrides = {});
  static Job FromText(const std::string& text, const std::string& origin = "job");

  // Overrides one field, as `--set` does: "layer.fc1.innerproduct_conf.num_output=64".
  void Set(const std::string& assignment);

  const JobProto& proto() const { return proto_; }
  JobProto& proto() { return proto_; }

  // Where a field such as "neuralnet.layer[2].type" was written: "mlp.conf:7". For a field that was
  // left out, where the block around it was.
  std::string Where(std::string field) const;
  // A file that the job names, as an absolute path: looked for from the working directory, then
  // from the job file's folder.
  std::filesystem::path Locate(const std::string& path) const;

  // Loads the job's plugins that are not loaded yet. If a plugin's file is missing, a loaded plugin
  // with the same file name is used instead.
  void LoadPlugins();

 private:
  friend void ReplaceLayers(Job& job, std::vector<PlacedLayer> layers);

  void Read(const std::string& bytes, const std::vector<std::string>& overrides);

  JobProto proto_;
  std::string origin_;
  std::filesystem::path folder_;
  std::map<std::string, std::string> places_;
};

}  // namespace lamina
