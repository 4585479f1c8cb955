#include <algorithm>
#include <cctype>
#include <filesystem>
#include <map>

#include "base/fail.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/command.h"
#include "job/layer_types.h"

namespace lamina::cli {
namespace {

namespace fs = std::filesystem;
using Words = std::map<std::string, std::string>;

// The files of src/cli/new_layer/, by name.
const Words& Templates() {
  static const Words kTemplates{
#include "new_layer_templates.inc"
  };
  return kTemplates;
}

// "MyLayer2" and "my-layer2" both give "my_layer2".
std::string SnakeCase(const std::string& name) {
  std::string snake;
  unsigned char previous = '_';
  for (const unsigned char c : name) {
    if (std::isupper(c) != 0 && std::islower(previous) != 0) snake += '_';
    snake += c == '-' ? '_' : static_cast<char>(std::tolower(c));
    previous = c;
  }
  return snake;
}

std::string CamelCase(const std::string& snake) {
  std::string camel;
  for (size_t i = 0; i < snake.size(); ++i) {
    if (snake[i] != '_')
      camel += i == 0 || snake[i - 1] == '_' ? static_cast<char>(std::toupper(snake[i])) : snake[i];
  }
  return camel;
}

void CheckName(const std::string& name) {
  const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; };
  if (name.empty() || std::isalpha(static_cast<unsigned char>(name[0])) == 0 ||
      !std::all_of(name.begin(), name.end(), fits)) {
    Fail("the name is \"{}\"; it must start with a letter, and hold only letters, digits, _ and -",
         name);
  }
  for (const LayerTypeInfo& type : LayerTypes()) {
    if (type.name == name) Fail("{} is a built-in layer type; choose another name", name);
  }
}

// Where this program's CMake package is: beside it in a build, else in the prefix above it.
fs::path OwnPrefix() {
  const fs::path folder = fs::read_symlink("/proc/self/exe").parent_path();
  return fs::exists(folder / "lamina-config.cmake") ? folder : folder.parent_path();
}

std::string Filled(std::string text, const Words& words) {
  for (const auto& [key, value] : words) {
    for (size_t at = 0; (at = text.find(key, at)) != std::string::npos; at += value.size()) {
      text.replace(at, key.size(), value);
    }
  }
  return text;
}

class NewLayerCommand : public Command {
 public:
  std::string Examples() const override {
    return "  lamina new-layer soft_gate\n"
           "  cd soft_gate && cmake -B build && cmake --build build && ctest --test-dir build";
  }

  void Declare(Arguments& arguments) override {
    arguments.Required("NAME", path_, "The layer's type, and the folder to make");
  }

  int Run() override {
    const fs::path folder =
        fs::path(path_).has_filename() ? fs::path(path_) : fs::path(path_).parent_path();
    const std::string type = folder.filename();
    CheckName(type);
    std::error_code error;
    if (fs::exists(folder, error) &&
        !(fs::is_directory(folder, error) && fs::is_empty(folder, error))) {
      Fail("{} exists already; choose another name, or move it away", folder.string());
    }
    if (fs::create_directories(folder, error); error) {
      Fail("cannot make the folder {}: {}", folder.string(), error.message());
    }
    const std::string name = SnakeCase(type);
    // Two plugins cannot share a field number, so this picks one of half a billion, above the range
    // that protobuf reserves.
    const uint64_t number = 20'000 + StableHash(name) % 500'000'000;
    const Words words{{"@type@", type},
                      {"@name@", name},
                      {"@Name@", CamelCase(name)},
                      {"@number@", std::to_string(number)},
                      {"@prefix@", OwnPrefix()}};
    for (const auto& [file, text] : Templates()) {
      WriteFile(folder / (file.starts_with("layer") ? Filled("@name@_", words) + file : file),
                Filled(text, words));
    }
    Print(fmt::format(
        "Wrote {0}/. Next:\n  cd {0}\n  cmake -B build && cmake --build build && ctest --test-dir "
        "build\nA formula (type: kFormula) may be all that you need, with no C++; see "
        "{0}/README.md.\n",
        folder.string()));
    return 0;
  }

 private:
  std::string path_;
};

}  // namespace

LAMINA_REGISTER(registry) {
  registry.Add<NewLayerCommand>("new-layer",
                                {.summary = "Start a plugin project with a layer of your own"});
}

}  // namespace lamina::cli
