// Changed bytes seldom leave a job that parses. So most changes to a job set one of its fields.
#include <fmt/format.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <random>

#include "job/parse.h"
#include "lamina/job.pb.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(char* bytes, size_t count, size_t most);

namespace lamina::test {
namespace {

void Gather(pb::Message& message, std::vector<pb::Message*>& all) {
  all.push_back(&message);
  const pb::Reflection& fields = *message.GetReflection();
  for (const pb::FieldDescriptor* field : SetFields(message)) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) Gather(*fields.MutableMessage(&message, field), all);
    for (int i = 0; field->is_repeated() && i < fields.FieldSize(message, field); ++i)
      Gather(*fields.MutableRepeatedMessage(&message, field, i), all);
  }
}

void ChangeAField(JobProto& job, std::mt19937& random) {
  constexpr std::array kNumbers{"0",  "1",     "2",          "3",           "7",   "-1",   "-2",
                                "72", "65536", "2147483647", "-2147483648", "0.5", "1e30", "1e-30"};
  std::vector<pb::Message*> all;
  Gather(job, all);
  pb::Message& message = *all[random() % all.size()];
  const pb::Descriptor& type = *message.GetDescriptor();
  if (type.field_count() == 0) return;
  const pb::FieldDescriptor& field = *type.field(static_cast<int>(random() % type.field_count()));
  std::string value = kNumbers.at(random() % kNumbers.size());
  if (const pb::EnumDescriptor* words = field.enum_type()) {
    value = words->value(static_cast<int>(random() % words->value_count()))->name();
  } else if (field.message_type() != nullptr) {
    value = "{}";
  } else if (field.cpp_type() == pb::FieldDescriptor::CPPTYPE_STRING &&
             job.neuralnet().layer_size() > 0) {
    value =
        '"' +
        job.neuralnet().layer(static_cast<int>(random() % job.neuralnet().layer_size())).name() +
        '"';
  }
  if (random() % 4 == 0) message.GetReflection()->ClearField(&message, &field);
  const std::unique_ptr<pb::Message> change(message.New());
  if (!ParseText(fmt::format("{}: {}", field.name(), value), *change)) message.MergeFrom(*change);
}

}  // namespace
}  // namespace lamina::test

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerCustomMutator(char* bytes, size_t count, size_t most, unsigned seed) {
  static const bool kJobs = std::strcmp(std::getenv("LAMINA_FUZZ"), "job") == 0;
  if (!kJobs || seed % 8 == 0) return LLVMFuzzerMutate(bytes, count, most);
  lamina::JobProto job;
  if (lamina::ParseText({bytes, count}, job)) return LLVMFuzzerMutate(bytes, count, most);
  std::mt19937 random(seed);
  lamina::test::ChangeAField(job, random);
  return lamina::PrintText(job).copy(bytes, most);
}
