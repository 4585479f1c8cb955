// Arguments of the form NAME=FILE, which say which of a model's inputs a file is for.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace lamina {

// The name and the file. An argument with no '=', or that is itself a file's path, has no name.
std::optional<std::pair<std::string, std::string>> SplitNamedFile(const std::string& argument);

// Throws Error unless `name` is one of the model's `inputs`.
void RequireInputName(const std::string& name, const std::vector<std::string>& inputs);

// The files alone. If any has a name, there must be one for each input: those with no name go to
// the inputs that remain, in order.
std::vector<std::string> InInputOrder(const std::vector<std::string>& arguments,
                                      const std::vector<std::string>& inputs);

}  // namespace lamina
