#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <vector>

namespace lamina::tokenizing {

// The special tokens that go around each text, such as [CLS] and [SEP].
struct Template {
  std::vector<int32_t> before, after;
};

Template TemplateOf(const nlohmann::json& post_processor);

}  // namespace lamina::tokenizing
