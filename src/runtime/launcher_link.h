// What a rank tells the `lamina` process that started it through mpirun. mpirun's exit status
// cannot tell a rank's own status from a signal, or from a failure of mpirun itself.
#pragma once

#include <sys/types.h>

namespace lamina {

// The environment variables that name the launcher's pipes: one for RankEvents, and one that takes
// the ranks' standard error past mpirun, whose own remarks then stay apart.
inline constexpr const char* kRankEventsVariable = "LAMINA_RANK_EVENTS";
inline constexpr const char* kRankLogVariable = "LAMINA_RANK_LOG";

struct RankEvent {
  enum class Kind {
    kJoined,  // It has met the other ranks.
    kEnding,  // Lamina ends it with that status, and one of the ranks has said why.
    kExited,  // Any code in it has called exit with that status.
  };
  Kind kind;
  pid_t process;
  int status;
};

// Both do nothing in a process that another launcher started.
void ConnectToLauncher();
void TellLauncherOfEnd(int status);

}  // namespace lamina
