#pragma once

#include <sys/types.h>

#include <functional>

namespace tunerd {

// A forked process, killed with this object. SQLite's state must not cross a
// fork, so start it while the test has no cache open.
class Child {
 public:
  // The child exits with 0 unless an assertion in `body` fails.
  explicit Child(const std::function<void()>& body);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  // For `body`: exits with kImpossible.
  [[noreturn]] static void GiveUp();
  static constexpr int kImpossible = 77;

  // The exit status, or minus the signal that ended it.
  int Wait();
  int Kill();

  // Waits until the child has raised SIGSTOP. False if it ended instead.
  bool AwaitStop();
  void Continue() const;

 private:
  pid_t pid_;
};

}  // namespace tunerd
