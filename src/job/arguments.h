// The arguments of blocks: a block's and a layer's `arg`, and the `set` and `when` that read them.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/job.pb.h"

namespace lamina {

// "name = value", with no spaces around either. The value is absent if there is no "=".
struct NameAndValue {
  std::string name;
  std::optional<std::string> value;
};
NameAndValue SplitAtEquals(std::string_view text);

// A layer or a block, for messages.
struct WrittenAt {
  // The file and line of one of its fields, such as "arg[1]", or with "" its own.
  std::function<std::string(const std::string& field)> line_of;
  std::string owner;  // `layer "fc"`

  std::string Place(const std::string& field = "") const { return line_of(field) + ": " + owner; }
};

// Which copy of a repeated block is being made.
struct Repetition {
  int index = 0;
  bool index_was_read = false;  // If not, every copy is the same.
};

// The names that an expression may use: the arguments of one use of a block, and `index`.
class Scope {
 public:
  // A number, or a word such as kReLU.
  struct Item {
    double number = 0;
    std::optional<std::string> word{};
    // Where a word was written. It may be a misspelt argument of that scope.
    const Scope* scope = nullptr;
    std::string line{};
  };
  using Value = std::vector<Item>;  // One item, or a list.

  // With no arguments.
  explicit Scope(Repetition& repetition) : repetition_(&repetition) {}
  // The arguments of `around`, with another `index`.
  Scope(const Scope& around, Repetition& repetition)
      : arguments_(around.arguments_), repetition_(&repetition) {}
  // The arguments of `block`, from `use` or else their defaults. `around` must outlive it.
  Scope(const BlockProto& block, const WrittenAt& block_at, const LayerProto& use,
        const WrittenAt& use_at, const Scope& around);
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  // Whether the layer's `when` holds.
  bool Keeps(const LayerProto& layer, const WrittenAt& at) const;

  // Carries out each `set` of the layer whose dotted path `wanted` accepts. Returns the line of
  // each field that it replaced, by the field's path in the layer.
  std::map<std::string, std::string> ApplySettings(
      LayerProto& layer, const WrittenAt& at,
      const std::function<bool(const std::string& path)>& wanted) const;

 private:
  // An argument has no value while those before it are worked out.
  using Arguments = std::map<std::string, std::optional<Value>>;

  Value Evaluate(std::string_view text, const std::string& line) const;
  Value EvaluateItem(std::string_view text, const std::string& line) const;
  std::string WithWordsCompared(std::string_view text) const;
  double Calculate(std::string_view text) const;
  std::optional<Value> Find(const std::string& name) const;
  std::vector<std::string> KnownNames() const;

  static double NumberOf(const Value& value);
  static std::string TextFor(const google::protobuf::FieldDescriptor& field, const Value& value);
  static std::string TextFor(const google::protobuf::FieldDescriptor& field, const Item& item);

  Arguments own_;
  const Arguments* arguments_ = &own_;
  Repetition* repetition_;
};

}  // namespace lamina
