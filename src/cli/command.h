// What a command's file needs. Each registers one Command.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/registry.h"

namespace lamina::cli {

// Declares a command's arguments, to the command line's parser or to Python's keywords. A name
// without dashes is positional.
class Arguments {
 public:
  virtual ~Arguments() = default;

  virtual void Required(const std::string& name, std::string& value, const std::string& help) = 0;
  virtual void Required(const std::string& name, std::vector<std::string>& values,
                        const std::string& help) = 0;
  virtual void Optional(const std::string& name, const std::string& placeholder, std::string& value,
                        const std::string& help) = 0;
  // May be given several times.
  virtual void Repeated(const std::string& name, const std::string& placeholder,
                        std::vector<std::string>& values, const std::string& help) = 0;
  virtual void Flag(const std::string& name, bool& value, const std::string& help) = 0;
};

class Command : public Component {
 public:
  static constexpr std::string_view kFamily = "command";

  // Shown below the flags in --help.
  virtual std::string Examples() const = 0;
  virtual void Declare(Arguments& arguments) = 0;
  // Returns the exit status.
  virtual int Run() = 0;
};

// What the program makes of an exception.
struct Failure {
  std::string message;
  int status;
};
Failure FailureOf(const std::exception& error);

using Json = nlohmann::ordered_json;

// To standard output. Throws RunError if it cannot be written.
void Print(std::string_view text);
void PrintJson(const Json& json);

}  // namespace lamina::cli
