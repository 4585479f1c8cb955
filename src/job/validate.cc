#include "job/validate.h"

#include <fast_float/fast_float.h>

#include <cmath>
#include <optional>
#include <set>

#include "base/fail.h"
#include "base/log.h"
#include "base/text.h"
#include "base/unicode.h"
#include "job/blocks.h"
#include "job/dialect.h"
#include "job/layer_list.h"
#include "job/named_arrays.h"
#include "job/parse.h"
#include "job/table_inputs.h"
#include "job/text_inputs.h"

namespace lamina {
namespace {

using Field = pb::FieldDescriptor;

// `index` is -1 for a field that is not repeated.
std::optional<double> NumberIn(const pb::Message& m, const Field* field, int index) {
  const pb::Reflection& r = *m.GetReflection();
  switch (field->cpp_type()) {
    case Field::CPPTYPE_INT32:
      return index < 0 ? r.GetInt32(m, field) : r.GetRepeatedInt32(m, field, index);
    case Field::CPPTYPE_UINT32:
      return index < 0 ? r.GetUInt32(m, field) : r.GetRepeatedUInt32(m, field, index);
    case Field::CPPTYPE_INT64:
      return index < 0 ? r.GetInt64(m, field) : r.GetRepeatedInt64(m, field, index);
    case Field::CPPTYPE_FLOAT:
      return index < 0 ? r.GetFloat(m, field) : r.GetRepeatedFloat(m, field, index);
    case Field::CPPTYPE_DOUBLE:
      return index < 0 ? r.GetDouble(m, field) : r.GetRepeatedDouble(m, field, index);
    default:
      return std::nullopt;
  }
}

// `interval` is such as "[0, 1)".
bool Within(double value, const std::string& interval) {
  double low = 0;
  double high = 0;
  const char* end = interval.data() + interval.size();
  const char* comma = fast_float::from_chars(interval.data() + 1, end, low).ptr;
  if (!std::string_view(comma, end).starts_with(", ")) {
    Fail("the .proto file's range \"{}\" is not written as \"[0, 1)\" is", interval);
  }
  fast_float::from_chars(comma + 2, end, high);
  return (interval.front() == '[' ? value >= low : value > low) &&
         (interval.back() == ']' ? value <= high : value < high);
}

// Applies the rules that job.proto states, or a plugin's .proto.
class FieldChecker {
 public:
  explicit FieldChecker(const Job& job) : job_(job) {}

  // `owner` starts each message: empty, or `layer "fc1": `.
  void Check(pb::Message& message, const std::string& path, std::string owner) const {
    const pb::Reflection& reflection = *message.GetReflection();
    const auto* layer = dynamic_cast<const LayerProto*>(&message);
    if (layer != nullptr && layer->has_name()) owner = fmt::format("layer \"{}\": ", layer->name());
    for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
      const Field* field = message.GetDescriptor()->field(i);
      if (!field->is_required() || reflection.HasField(message, field)) continue;
      Fail("{}: {}{} needs the field {}", job_.Where(path), owner,
           path.empty() ? "the job" : path.substr(path.rfind('.') + 1), field->name());
    }
    for (const Field* field : SetFields(message)) {
      if (field->options().HasExtension(no_effect)) {
        Dismiss(message, *field, path, owner);
        continue;
      }
      if (!field->is_repeated()) CheckValue(message, field, -1, path, owner);
      for (int i = 0; field->is_repeated() && i < reflection.FieldSize(message, field); ++i) {
        CheckValue(message, field, i, path, owner);
      }
    }
  }

 private:
  void Dismiss(pb::Message& message, const Field& field, const std::string& parent,
               const std::string& owner) const {
    const pb::Reflection& reflection = *message.GetReflection();
    const bool usual =
        !field.is_repeated() &&
        (field.cpp_type() == Field::CPPTYPE_BOOL
             ? reflection.GetBool(message, &field) == field.default_value_bool()
             : NumberIn(message, &field, -1) ==
                   NumberIn(*std::unique_ptr<pb::Message>(message.New()), &field, -1));
    // Many layers may say the same, and the first stands for all.
    if (!usual && dismissed_.insert(&field).second) {
      Warn("{}: {}{} has no effect: {}", job_.Where(FieldPath(parent, field)), owner, field.name(),
           field.options().GetExtension(no_effect));
    }
    reflection.ClearField(&message, &field);
  }

  void CheckValue(pb::Message& message, const Field* field, int index, const std::string& parent,
                  const std::string& owner) const {
    const pb::Reflection& reflection = *message.GetReflection();
    const std::string path = FieldPath(parent, *field, index);
    const auto refuse = [&](const std::string& why) {
      Fail("{}: {}{} {}", job_.Where(path), owner, field->name(), why);
    };
    if (field->message_type() != nullptr) {
      Check(index < 0 ? *reflection.MutableMessage(&message, field)
                      : *reflection.MutableRepeatedMessage(&message, field, index),
            path, owner);
    } else if (const std::optional<double> number = NumberIn(message, field, index)) {
      const std::string& interval = field->options().GetExtension(range);
      if (!interval.empty() && !Within(*number, interval)) {
        refuse(fmt::format("is {}, and must be in {}", *number, interval));
      }
      if (!std::isfinite(static_cast<float>(*number))) {
        refuse(fmt::format("is {}, and must be a finite number that fp32 can hold", *number));
      }
    } else if (field->type() == Field::TYPE_STRING) {
      const std::string text = index < 0 ? reflection.GetString(message, field)
                                         : reflection.GetRepeatedString(message, field, index);
      if (text.empty()) refuse("is empty");
      if (text.find('\0') != std::string::npos) refuse("holds a zero byte");
      if (!field->options().GetExtension(is_path)) {
        if (!IsUtf8(text)) refuse("is not UTF-8 text; save the file as UTF-8");
      } else if (index < 0) {
        reflection.SetString(&message, field, job_.Locate(text));
      } else {
        reflection.SetRepeatedString(&message, field, index, job_.Locate(text));
      }
    }
  }

  const Job& job_;
  mutable std::set<const Field*> dismissed_;
};

// All else that concerns a validation split then holds for a fold too.
void TakeFoldAsSplit(Job& job) {
  JobProto& conf = job.proto();
  if (conf.has_validation_fold() && conf.validation_fold() >= conf.validation_folds()) {
    Fail("{}: validation_fold is {}, and must be below validation_folds{}",
         job.Where("validation_fold"), conf.validation_fold(),
         conf.has_validation_folds() ? "" : ", which the job lacks");
  }
  if (conf.has_validation_folds()) conf.set_validation_split(1.0 / conf.validation_folds());
}

void CheckCombinations(const Job& job) {
  const JobProto& conf = job.proto();
  if (conf.neuralnet().layer_size() > kMostLayers) {
    Fail("{}: the net has {}, and may have {}", job.Where("neuralnet"),
         Plural(conf.neuralnet().layer_size(), "layer"), FormatCount(kMostLayers));
  }
  if (conf.has_epochs() && conf.has_train_steps()) {
    Fail("{}: the job has both epochs and train_steps; keep one", job.Where("epochs"));
  }
}

}  // namespace

Job Validated(Job job) {
  ExpandBlocks(job);
  std::vector<std::unique_ptr<Dialect>> dialects;
  for (const std::string& name : Registry::Global().Names<Dialect>())
    dialects.push_back(Registry::Global().Create<Dialect>(name));
  for (const auto& dialect : dialects) dialect->ResolvePaths(job);
  FieldChecker(job).Check(job.proto(), "", "");
  job.LoadPlugins();
  for (const auto& dialect : dialects) dialect->Rewrite(job);
  CompleteTextInputs(job);
  ExpandNamedArrays(job);
  TakeFoldAsSplit(job);
  SplitTableInputs(job);
  CheckCombinations(job);
  return job;
}

}  // namespace lamina
