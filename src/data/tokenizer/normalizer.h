#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace lamina::tokenizing {

// Rewrites a text before it is split: into lower case, say, or without its accents.
class Normalizer {
 public:
  using Step = std::function<std::string(std::string_view)>;

  Normalizer() = default;
  explicit Normalizer(const nlohmann::json& settings);

  std::string operator()(std::string_view text) const;

 private:
  void AddBertSteps(const nlohmann::json& settings);

  std::vector<Step> steps_;
};

}  // namespace lamina::tokenizing
