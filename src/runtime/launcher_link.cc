#include "runtime/launcher_link.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "base/fail.h"
#include "base/file.h"

namespace lamina {
namespace {

std::atomic<int> launcher_events = -1;

int OpenLauncherPipe(const char* path) {
  const int fd = open(path, O_WRONLY | O_CLOEXEC);
  if (fd < 0) FailRun("cannot open {}, the pipe to the launcher: {}", path, SystemMessage());
  return fd;
}

// So small a write to a pipe is atomic. It fails only if the launcher is gone, and needs no news.
void SendRankEvent(RankEvent::Kind kind, int status) {
  if (launcher_events < 0) return;
  const RankEvent event{kind, getpid(), status & 0xff};
  [[maybe_unused]] const ssize_t written = write(launcher_events, &event, sizeof event);
}

}  // namespace

void ConnectToLauncher() {
  const char* events = std::getenv(kRankEventsVariable);
  const char* log = std::getenv(kRankLogVariable);
  if (events == nullptr || log == nullptr) return;
  launcher_events = OpenLauncherPipe(events);
  dup2(FileDescriptor(OpenLauncherPipe(log)).get(), STDERR_FILENO);
  on_exit([](int status, void*) { SendRankEvent(RankEvent::Kind::kExited, status); }, nullptr);
  SendRankEvent(RankEvent::Kind::kJoined, 0);
}

void TellLauncherOfEnd(int status) { SendRankEvent(RankEvent::Kind::kEnding, status); }

}  // namespace lamina
