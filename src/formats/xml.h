#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "data/zip_archive.h"

namespace lamina {

// The names of elements and attributes are given without their namespaces' prefixes.
struct XmlElement {
  // An attribute's value, which is empty if there is none.
  std::string_view operator[](std::string_view attribute) const;

  std::string_view name;
  const char** attributes;  // Names and values in turn, and then null.
};

// Reads a member of an archive from start to end. `close` gets an element's name, and the text
// since the last tag.
void ReadXml(const ZipArchive& zip, const std::string& member,
             const std::function<void(const XmlElement&)>& open,
             const std::function<void(std::string_view, const std::string&)>& close = nullptr);

}  // namespace lamina
