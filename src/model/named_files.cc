#include "model/named_files.h"

#include <algorithm>
#include <filesystem>

#include "base/fail.h"
#include "base/text.h"

namespace lamina {

std::optional<std::pair<std::string, std::string>> SplitNamedFile(const std::string& argument) {
  const size_t equals = argument.find('=');
  std::error_code missing;
  if (equals == std::string::npos || argument.find('/') < equals ||
      std::filesystem::exists(argument, missing))
    return std::nullopt;
  if (equals + 1 == argument.size()) Fail("{} names no file; write NAME=FILE", argument);
  return std::pair(argument.substr(0, equals), argument.substr(equals + 1));
}

void RequireInputName(const std::string& name, const std::vector<std::string>& inputs) {
  if (std::ranges::count(inputs, name) == 0)
    Fail("the model has no input \"{}\"{}", name, Suggest(name, inputs));
}

std::vector<std::string> InInputOrder(const std::vector<std::string>& arguments,
                                      const std::vector<std::string>& inputs) {
  std::vector<std::string> files(inputs.size());
  std::vector<std::string> unnamed;
  for (const std::string& argument : arguments) {
    const auto named = SplitNamedFile(argument);
    if (!named) {
      unnamed.push_back(argument);
      continue;
    }
    At(argument, [&] { RequireInputName(named->first, inputs); });
    std::string& file = files[std::ranges::find(inputs, named->first) - inputs.begin()];
    if (!file.empty()) Fail("input \"{}\" is given twice", named->first);
    file = named->second;
  }
  if (unnamed.size() == arguments.size()) return arguments;
  auto next = unnamed.begin();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!files[i].empty()) continue;
    if (next == unnamed.end())
      Fail("the model also takes the input \"{0}\"; add {0}=FILE", inputs[i]);
    files[i] = *next++;
  }
  if (next != unnamed.end()) Fail("{}: each of the model's inputs has a file already", *next);
  return files;
}

}  // namespace lamina
