// The parts of a page. What a user wrote goes in only through Escaped.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "report/curves.h"

namespace lamina::html {

// For the text of HTML and of XML, and for an attribute in quotes.
std::string Escaped(std::string_view text);
// With at most that many characters, and an ellipsis if there were more.
std::string Shortened(std::string_view text, size_t most);
std::string Number(double value);  // With four digits.

// All but `body` are text.
std::string Section(std::string_view title, const std::string& body, std::string_view note = "");
std::string Tile(std::string_view label, std::string_view value, std::string_view note = "");
std::string Tiles(const std::string& tiles);
// Two or three sections side by side, if the window is wide enough.
std::string Pair(const std::string& sections);
std::string Trio(const std::string& sections);
std::string Table(const std::vector<std::vector<std::string>>& rows);  // The first is the header.
std::string Code(std::string_view text);

struct NamedCurves {
  std::string run;  // Empty if there is only one.
  const Curves* curves;
  std::optional<int64_t> best_step{};
};
// A chart for each score, which the page's script draws.
std::string Charts(const std::vector<NamedCurves>& runs);

// A whole page, which needs no other file.
std::string Page(std::string_view title, std::string_view subtitle, const std::string& body,
                 bool reloads = false);

}  // namespace lamina::html
