#include "cli/launch.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "base/fail.h"
#include "base/file.h"
#include "base/log.h"
#include "cli/signals.h"
#include "runtime/module.h"

namespace lamina::cli {
namespace {

constexpr int kNoProgram = 127;

// The ranks share out the cores themselves, and say what went wrong themselves.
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
                                 "none",
                                 "--quiet"};
  if (geteuid() == 0) words.emplace_back("--allow-run-as-root");
  words.push_back(std::filesystem::read_symlink("/proc/self/exe"));
  std::ifstream own("/proc/self/cmdline");
  std::string word;
  for (std::getline(own, word, '\0'); std::getline(own, word, '\0');) words.push_back(word);
  return words;
}

// In a session of its own, since mpirun answers a terminal's interrupt by killing the ranks.
pid_t Spawn(std::vector<std::string> words) {
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  const pid_t child = fork();
  if (child < 0) FailRun("cannot start mpirun: {}", SystemMessage());
  if (child > 0) return child;
  setsid();
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  execvp(arguments[0], arguments.data());
  _exit(kNoProgram);
}

// On one machine they need no network, and do not wait for one to be probed.
void KeepToThisMachine() {
  setenv("OMPI_MCA_pml", "ob1", 0);
  setenv("OMPI_MCA_btl", "self,vader", 0);
  setenv("OMPI_MCA_oob_tcp_if_include", "lo", 0);
  setenv("NCCL_SOCKET_IFNAME", "lo", 0);
  setenv("NCCL_IB_DISABLE", "1", 0);
}

// One rank that gets the signal stops all. Not every build of mpirun would pass it on. False if
// none has started yet.
bool StopARank(pid_t launcher) {
  std::error_code gone;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", gone)) {
    if (!std::filesystem::equivalent(entry.path() / "exe", "/proc/self/exe", gone)) continue;
    pid_t process = 0;
    std::ifstream(entry.path() / "stat") >> process;
    if (process > 0 && process != launcher && getsid(process) == launcher)
      return kill(process, SIGUSR1) == 0;
  }
  return false;
}

int Explain(int status) {
  if (status == kNoProgram)
    Fail("several ranks need Open MPI's mpirun (openmpi-bin), and it is not on PATH");
  const int signal = status - 128;
  if (signal <= 0) return status;
  if (std::ranges::count(kStopSignals, signal) > 0)
    return StopSignal() != 0 ? 128 + StopSignal() : status;
  Note(
      "error: a rank was ended by signal {} ({}), and the others with it; --resume goes on from "
      "the last checkpoint",
      signal, strsignal(signal));
  return status;
}

}  // namespace

int Launch(int ranks) {
  At(fmt::format("{} ranks need MPI", ranks), [] { LoadOwnModule("mpi"); });
  KeepToThisMachine();
  StopOnSignals();
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t child = Spawn(CommandFor(ranks));
  int status = 0;
  for (bool told = false; waitpid(child, &status, WNOHANG) == 0;) {
    if (StopSignal() != 0 && !told) told = StopARank(child);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return Explain(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

}  // namespace lamina::cli
