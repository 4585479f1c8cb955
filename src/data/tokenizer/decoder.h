#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>

namespace lamina::tokenizing {

// Gives the bytes that a token stands for, which need not be whole characters.
using Decoder = std::function<std::string(const std::string& token, bool is_first)>;

Decoder MakeDecoder(const nlohmann::json& settings);

// Takes the text off `bytes`, with U+FFFD for each piece that is not UTF-8. If `more_follows`, a
// character that is cut short at the end stays.
std::string TakeText(std::string& bytes, bool more_follows);

}  // namespace lamina::tokenizing
