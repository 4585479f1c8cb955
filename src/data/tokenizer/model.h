// The part of a tokenizer that turns one word into ids.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace lamina::tokenizing {

class TokenIds {
 public:
  void Add(const std::string& token, int32_t id) { ids_.insert_or_assign(token, id); }
  std::optional<int32_t> Find(std::string_view token) const {
    const auto found = ids_.find(token);
    return found == ids_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  std::unordered_map<std::string, int32_t, Hash, std::equal_to<>> ids_;
};

class Model {
 public:
  virtual ~Model() = default;
  // Appends the word's ids. From any thread.
  virtual void Encode(std::string_view word, std::vector<int32_t>& ids) const = 0;
};

// The vocabulary must outlive the model.
std::unique_ptr<Model> MakeWordPiece(const nlohmann::json& settings, const TokenIds& vocabulary);
std::unique_ptr<Model> MakeBpe(const nlohmann::json& settings, const TokenIds& vocabulary);

}  // namespace lamina::tokenizing
