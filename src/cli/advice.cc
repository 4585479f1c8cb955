#include "cli/advice.h"

#include <algorithm>
#include <optional>

#include "lamina/job.pb.h"

namespace lamina::cli {
namespace {

// A table's flag has the name of its field, but for the two that are listed here.
std::optional<std::string> TableFieldOf(const std::string& flag) {
  if (flag == "--dates") return "table_conf.format's day_first or year_first";
  if (flag == "--test-share") return "table_conf.split.test";
  std::string name = flag.substr(2);
  std::ranges::replace(name, '-', '_');
  if (TableProto::descriptor()->FindFieldByName(name) != nullptr) return "table_conf." + name;
  if (TableFormatProto::descriptor()->FindFieldByName(name) != nullptr)
    return "table_conf.format." + name;
  constexpr std::string_view kSplit = "split_";
  if (name.starts_with(kSplit)) return "table_conf.split." + name.substr(kSplit.size());
  return std::nullopt;
}

}  // namespace

std::string WithFieldsForMissingFlags(const std::string& message,
                                      const std::vector<std::string>& flags) {
  std::string text;
  size_t copied = 0;
  for (size_t at = message.find(" --"); at != std::string::npos; at = message.find(" --", at)) {
    const size_t end =
        std::min(message.find_first_not_of("abcdefghijklmnopqrstuvwxyz-", at + 1), message.size());
    const std::string flag = message.substr(at + 1, end - at - 1);
    const std::optional<std::string> field = TableFieldOf(flag);
    if (field && std::ranges::count(flags, flag) == 0) {
      text += message.substr(copied, at + 1 - copied) + *field;
      copied = end;
    }
    at = end;
  }
  if (copied == 0) return message;
  // A remark that gives the job's field is now needless.
  const size_t remark = std::min(message.find(" (in a job, ", copied), message.size());
  const size_t after = std::min(message.find(')', remark), message.size() - 1) + 1;
  return text + message.substr(copied, remark - copied) + message.substr(after);
}

}  // namespace lamina::cli
