#include "cli/launch.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "cli/signals.h"
#include "runtime/launcher_link.h"
#include "runtime/module.h"

namespace lamina::cli {
namespace {

// A pipe that this process reads without waiting.
class InputPipe {
 public:
  InputPipe() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) FailRun("cannot make a pipe: {}", SystemMessage());
    read_end_ = FileDescriptor(ends[0]);
    write_end_ = FileDescriptor(ends[1]);
  }

  int write_end() const { return write_end_.get(); }
  // mpirun hands no descriptors on, so a rank opens the pipe by this name.
  std::string Path() const {
    return fmt::format("{}/fd/{}", std::filesystem::canonical("/proc/self").string(), write_end());
  }
  // What has been written since the last call.
  std::string Take() const {
    int waiting = 0;
    ioctl(read_end_.get(), FIONREAD, &waiting);
    std::string bytes(waiting, '\0');
    bytes.resize(std::max<ssize_t>(read(read_end_.get(), bytes.data(), bytes.size()), 0));
    return bytes;
  }

 private:
  FileDescriptor read_end_;
  FileDescriptor write_end_;
};

// Open MPI 4 and 5 both take these flags. The ranks share out the cores themselves.
std::vector<std::string> CommandFor(int ranks) {
  std::vector<std::string> words{"mpirun",
                                 "-n",
                                 std::to_string(ranks),
                                 "--host",
                                 fmt::format("localhost:{}", ranks),
                                 "--oversubscribe",
                                 "--bind-to",
                                 "none",
                                 "--stdin",
                                 "none"};
  if (geteuid() == 0) words.emplace_back("--allow-run-as-root");
  words.push_back(std::filesystem::read_symlink("/proc/self/exe"));
  std::ifstream own("/proc/self/cmdline");
  std::string word;
  for (std::getline(own, word, '\0'); std::getline(own, word, '\0');) words.push_back(word);
  return words;
}

// On one machine they need no network, and do not wait for one to be probed. Open MPI 5 knows vader
// as another name of sm, and its ranks reach mpirun over loopback without being told to.
void KeepToThisMachine() {
  setenv("OMPI_MCA_pml", "ob1", 0);
  setenv("OMPI_MCA_btl", "self,vader", 0);
  setenv("OMPI_MCA_oob_tcp_if_include", "lo", 0);
  setenv("NCCL_SOCKET_IFNAME", "lo", 0);
  setenv("NCCL_IB_DISABLE", "1", 0);
}

// Runs mpirun, passes the ranks' log on, and works out how the run ended.
class Launcher {
 public:
  explicit Launcher(int ranks) : ranks_(ranks) {}

  int Run() {
    const pid_t mpirun = Spawn();
    int ending = 0;
    for (bool told = false; waitpid(mpirun, &ending, WNOHANG) == 0;) {
      Listen();
      // One rank that gets the signal stops all. Not every build of mpirun would pass it on.
      if (StopSignal() != 0 && !told && !running_.empty())
        told = kill(*running_.begin(), SIGUSR1) == 0;
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    Listen();
    return Conclude(ending);
  }

 private:
  // In a session of its own, since mpirun answers a terminal's interrupt by killing the ranks.
  pid_t Spawn() const {
    setenv(kRankEventsVariable, events_.Path().c_str(), 1);
    setenv(kRankLogVariable, log_.Path().c_str(), 1);
    std::vector<std::string> words = CommandFor(ranks_);
    std::vector<char*> arguments;
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    const pid_t child = fork();
    if (child < 0) FailRun("cannot start mpirun: {}", SystemMessage());
    if (child > 0) return child;
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(mpirun_errors_.write_end(), STDERR_FILENO);
    execvp(arguments[0], arguments.data());
    const int error = errno;
    [[maybe_unused]] const ssize_t written = write(exec_error_.write_end(), &error, sizeof error);
    _exit(EXIT_FAILURE);
  }

  static void Relay(const std::string& text) { std::fwrite(text.data(), 1, text.size(), stderr); }

  // Once the ranks have joined, mpirun's remarks wait for the end. It has a long one for any status
  // but 0, and no setting turns that off in all its versions.
  void Listen() {
    remarks_ += mpirun_errors_.Take();
    const std::string bytes = events_.Take();
    for (size_t at = 0; at + sizeof(RankEvent) <= bytes.size(); at += sizeof(RankEvent)) {
      RankEvent event{};
      std::memcpy(&event, bytes.data() + at, sizeof event);
      if (event.kind == RankEvent::Kind::kJoined) {
        joined_ = true;
        running_.insert(event.process);
      } else {
        running_.erase(event.process);
        (event.kind == RankEvent::Kind::kEnding ? explained_ : exits_).insert(event.status);
      }
    }
    if (!joined_) Relay(std::exchange(remarks_, {}));
    Relay(log_.Take());
  }

  // Returns the exit status, given mpirun's wait status.
  int Conclude(int ending) const {
    if (const std::string bytes = exec_error_.Take(); bytes.size() == sizeof(int)) {
      int error = 0;
      std::memcpy(&error, bytes.data(), sizeof error);
      Fail("several ranks need Open MPI's mpirun (openmpi-bin), and {}",
           error == ENOENT ? "it is not on PATH"
                           : fmt::format("it cannot be run: {}", std::strerror(error)));
    }
    const int status = WIFEXITED(ending) ? WEXITSTATUS(ending) : -1;
    if (status == 0 || !explained_.contains(status)) Relay(remarks_);
    if (WIFSIGNALED(ending)) return ReportSignal("mpirun", WTERMSIG(ending));
    if (explained_.contains(status))
      return status > 128 && StopSignal() != 0 ? 128 + StopSignal() : status;
    if (!joined_) {
      FailRun(
          "mpirun exited with status {} before the ranks had started; --ranks needs a working "
          "Open MPI, 4 or later",
          status);
    }
    // mpirun gives 128 + n for a rank that signal n ended. Its own error codes lie above 128 too.
    // A rank that calls _exit tells no one, and then only mpirun's remark shows that it was no
    // signal.
    constexpr int kLastStandardSignal = 31;
    const bool by_rank = exits_.contains(status) ||
                         (!running_.empty() && status > 128 && status <= 128 + kLastStandardSignal);
    if (!by_rank) FailRun("mpirun failed with exit status {}", status);
    if (remarks_.find(fmt::format("on signal {} ", status - 128)) != std::string::npos)
      return ReportSignal("a rank", status - 128);
    FailRun("a plugin or a library ended a rank with exit status {}", status);
  }

  static int ReportSignal(const char* process, int signal) {
    Note(
        "error: {} was ended by signal {} ({}), and the run with it; `lamina train` or `sweep` "
        "with --resume goes on from the last checkpoint",
        process, signal, strsignal(signal));
    return 128 + signal;
  }

  int ranks_;
  InputPipe events_;
  InputPipe log_;
  InputPipe mpirun_errors_;
  InputPipe exec_error_;
  std::string remarks_;  // What mpirun has written, and this process has not passed on.
  bool joined_ = false;
  std::set<pid_t> running_;  // The ranks that have joined, and told of no end.
  std::set<int> explained_;  // The statuses with which Lamina ended ranks.
  std::set<int> exits_;
};

}  // namespace

int Launch(int ranks) {
  At(fmt::format("{} ranks need MPI", ranks), [] { LoadOwnModule("mpi"); });
  KeepToThisMachine();
  StopOnSignals();
  std::signal(SIGCHLD, SIG_DFL);
  return Launcher(ranks).Run();
}

}  // namespace lamina::cli
