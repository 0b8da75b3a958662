#include "tests/cache/child.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "gtest/gtest.h"

namespace tunerd {

Child::Child(const std::function<void()>& body) {
  std::fflush(nullptr);
  pid_ = fork();
  if (pid_ < 0) std::abort();
  if (pid_ > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  body();
  std::fflush(nullptr);
  _exit(testing::Test::HasFailure() ? 1 : 0);
}

Child::~Child() {
  if (pid_ > 0) Kill();
}

void Child::GiveUp() { _exit(kImpossible); }

int Child::Wait() {
  int status = 0;
  if (pid_ <= 0 || waitpid(std::exchange(pid_, 0), &status, 0) < 0)
    std::abort();
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

int Child::Kill() {
  if (pid_ > 0) kill(pid_, SIGKILL);
  return Wait();
}

bool Child::AwaitStop() {
  siginfo_t info = {};
  return waitid(P_PID, pid_, &info, WSTOPPED | WEXITED | WNOWAIT) == 0 &&
         info.si_code == CLD_STOPPED;
}

void Child::Continue() const {
  if (pid_ > 0) kill(pid_, SIGCONT);
}

}  // namespace tunerd
