// Turns a Hugging Face model into a Lamina model, and a job that fine-tunes it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace lamina::huggingface {

struct ImportOptions {
  enum class Data { kAny, kTexts, kImages };

  std::optional<int64_t> length{};  // Tokens in a row, in the model and in the job.
  // The job gets a classifier with this many outputs. With 1 it is a regression.
  std::optional<int64_t> classes{};
  std::vector<std::string> ignored{};  // Settings that are known to have no effect.
  Data data = Data::kAny;              // What the model must take.
};

struct Imported {
  std::filesystem::path model, job;
  std::string architecture;  // Such as "BertModel".
  int64_t params = 0;
};

// `source` is as for OpenSource. It writes nothing unless the whole model is supported and sound.
Imported Import(const std::string& source, const std::filesystem::path& folder,
                const ImportOptions& options = {});

}  // namespace lamina::huggingface
