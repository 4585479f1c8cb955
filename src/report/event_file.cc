#include "report/event_file.h"

#include <fcntl.h>

#include <array>
#include <bit>
#include <chrono>

#include "base/fail.h"
#include "proto/events.pb.h"

namespace lamina {
namespace {

constexpr std::string_view kPrefix = "events.out.tfevents.";
constexpr std::string_view kSuffix = ".lamina";

// CRC-32C, rotated and offset, as TensorFlow's record files have it.
uint32_t MaskedCrc(std::string_view bytes) {
  static constexpr auto kTable = [] {
    std::array<uint32_t, 256> table{};
    for (uint32_t byte = 0; byte < table.size(); ++byte) {
      uint32_t& crc = table.at(byte) = byte;
      for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc % 2 == 1 ? 0x82F63B78 : 0);
    }
    return table;
  }();
  uint32_t crc = ~0U;
  for (const uint8_t byte : bytes) crc = kTable[(crc ^ byte) & 0xFF] ^ crc >> 8;
  return std::rotr(~crc, 15) + 0xA282EAD8;
}

std::string BytesOf(auto number) { return {reinterpret_cast<const char*>(&number), sizeof number}; }

double Now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

std::vector<std::filesystem::path> EventFile::In(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(kPrefix) && name.ends_with(kSuffix)) paths.push_back(entry.path());
  }
  return paths;
}

EventFile::EventFile(const std::filesystem::path& folder)
    : path_(folder / fmt::format("{}{:.6f}{}", kPrefix, Now(), kSuffix)) {
  std::error_code ignored;
  for (const std::filesystem::path& earlier : In(folder)) std::filesystem::remove(earlier, ignored);
  fd_ = FileDescriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!fd_.valid()) FailRun("cannot write {}: {}", path_.string(), SystemMessage());
  events::Event first;
  first.set_wall_time(Now());
  first.set_file_version("brain.Event:2");
  Write(first.SerializeAsString());
  // A TensorBoard that is open then forgets the points of the file that this one replaces.
  first.clear_file_version();
  first.set_step(0);
  first.mutable_session_log()->set_status(1);
  Write(first.SerializeAsString());
}

void EventFile::Append(const MetricsLine& line) {
  events::Event event;
  event.set_wall_time(Now());
  event.set_step(line.step);
  for (const auto& [name, value] : line.values) {
    events::Scalar& scalar = *event.mutable_summary()->add_value();
    scalar.set_tag(line.phase + "/" + name);
    scalar.set_simple_value(static_cast<float>(value));
  }
  Write(event.SerializeAsString());
}

void EventFile::Write(const std::string& record) {
  const std::string length = BytesOf(uint64_t{record.size()});
  WriteAll(fd_.get(), length + BytesOf(MaskedCrc(length)) + record + BytesOf(MaskedCrc(record)),
           path_);
}

}  // namespace lamina
