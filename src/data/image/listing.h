// Finding images, and their labels.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "data/image/image.h"

namespace lamina {

class LayerProto;

struct ListedImage {
  std::string path;
  std::string label{};         // Empty if it has none.
  int64_t line = 0;            // In a list file.
  bool decimal_comma = false;  // Semicolons divide its line.
};

// Its line in `list`, or else its path.
std::string PlaceOf(const ListedImage& image, const std::string& list);
// Empty, unless its label is one finite number or several.
std::vector<double> NumbersOf(const ListedImage& image);

// By its extension, in any letter case.
bool IsImageName(const std::filesystem::path& path, int rules = kLatestImageRules);

// All images at any depth, sorted by path. An image's label is the name of the folder's own
// subfolder that it is in.
std::vector<ListedImage> ListFolder(const std::filesystem::path& folder, int rules);

// Each line is a path, which starts from the list's folder, and then a label or several numbers,
// after a space, a tab, a comma or a semicolon.
std::vector<ListedImage> ReadImageList(const std::filesystem::path& list);

// For an input layer whose rows have this shape. Throws Error if that is no image's.
ImageFit FitOf(const LayerProto& conf, const Shape& shape);

}  // namespace lamina
