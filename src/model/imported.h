// What the importers of other formats share.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lamina/job.h"
#include "lamina/shape.h"

namespace lamina {

inline constexpr const char* kImportedModel = "model.safetensors";
inline constexpr const char* kImportedJob = "job.conf";

struct ImportOptions {
  enum class Data { kAny, kTexts, kImages };

  std::optional<int64_t> length{};  // Tokens in a row, in the model and in the job.
  // The job gets a classifier with this many outputs. With 1 it is a regression.
  std::optional<int64_t> classes{};
  std::vector<std::string> ignored{};  // Settings that are known to have no effect.
  std::vector<Shape> shapes{};         // Of a row of each input, where an ONNX file leaves it free.
  Data data = Data::kAny;              // What the model must take.
};

struct Imported {
  std::filesystem::path model, job;
  std::string architecture;  // Such as "BertModel".
  int64_t params = 0;
  std::optional<int64_t> max_length{};  // The most tokens in a row, if it takes texts.
};

using ImportFunction = Imported(const std::string& source, const std::filesystem::path& folder,
                                const ImportOptions& options);

// Throws Error unless the layers of a model's job fit together. Returns the shapes of their params.
std::map<std::string, Shape> PlanToPredict(const Job& job);

// Makes the folder if need be, and runs `write`. If that throws, a new folder that is still
// empty is removed.
void WriteInto(const std::filesystem::path& folder, const std::function<void()>& write);
// The user may have edited an earlier job, so one that differs is kept under another name.
void WriteBesideEarlier(const std::filesystem::path& path, const std::string& text);

}  // namespace lamina
