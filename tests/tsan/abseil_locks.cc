// Tells ThreadSanitizer about the locks of an Abseil that was built without it.
// A program's own definitions take the place of the shared library's, for
// gRPC's calls too. Each states what the lock guarantees, and calls the real
// one.
#include <dlfcn.h>
#include <sanitizer/tsan_interface.h>

#include <cstdlib>
#include <cstring>
#include <string>

#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"

// By this the linker is made to take the file.
extern "C" void tunerd_abseil_locks() {}

namespace {

// Calls Abseil's member function. Its symbol is `head`, Abseil's namespace and
// `tail`. A lambda gives each place of call a pointer of its own.
#define CALL_REAL(Result, head, tail, ...)                             \
  []<typename... Args>(Args... args) {                                 \
    static const auto real =                                           \
        reinterpret_cast<Result (*)(Args...)>(RealSymbol(head, tail)); \
    return real(args...);                                              \
  }(__VA_ARGS__)

void* RealSymbol(const char* head, const char* tail) {
  std::string name = std::string(head) + "4absl";
#if ABSL_OPTION_USE_INLINE_NAMESPACE
  const char* space =
      ABSL_INTERNAL_TOKEN_STR(ABSL_OPTION_INLINE_NAMESPACE_NAME);
  name += std::to_string(std::strlen(space)) + space;
#endif
  void* symbol = dlsym(RTLD_NEXT, (name + tail).c_str());
  if (symbol == nullptr) std::abort();
  return symbol;
}

// Readers publish here, so that they are ordered with writers alone.
void* Readers(absl::Mutex* mutex) { return reinterpret_cast<char*>(mutex) + 1; }

void Locked(absl::Mutex* mutex) {
  __tsan_acquire(mutex);
  __tsan_acquire(Readers(mutex));
}

// Runs `wait`, which lets go of `mutex` and takes it again.
template <typename Wait>
bool Waiting(absl::Mutex* mutex, const Wait& wait) {
  __tsan_release(mutex);
  const bool result = wait();
  Locked(mutex);
  return result;
}

// A waiter's condition is evaluated under the lock, but by any thread.
struct LockedCondition {
  absl::Mutex* mutex;
  const absl::Condition& condition;

  bool operator()() const {
    Locked(mutex);
    const bool holds = condition.Eval();
    __tsan_release(mutex);
    return holds;
  }
};

}  // namespace

namespace absl {
ABSL_NAMESPACE_BEGIN

void Mutex::Lock() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  CALL_REAL(void, "_ZN", "5Mutex4LockEv", this);
  Locked(this);
}

bool Mutex::TryLock() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  const bool taken = CALL_REAL(bool, "_ZN", "5Mutex7TryLockEv", this);
  if (taken) Locked(this);
  return taken;
}

void Mutex::Unlock() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  __tsan_release(this);
  CALL_REAL(void, "_ZN", "5Mutex6UnlockEv", this);
}

void Mutex::ReaderLock() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  CALL_REAL(void, "_ZN", "5Mutex10ReaderLockEv", this);
  __tsan_acquire(this);
}

void Mutex::ReaderUnlock() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  __tsan_release(Readers(this));
  CALL_REAL(void, "_ZN", "5Mutex12ReaderUnlockEv", this);
}

void Mutex::LockWhen(const Condition& cond) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  LockWhenWithTimeout(cond, InfiniteDuration());
}

bool Mutex::LockWhenWithTimeout(const Condition& cond, Duration timeout)
    ABSL_NO_THREAD_SAFETY_ANALYSIS {
  Lock();
  return AwaitWithTimeout(cond, timeout);
}

bool Mutex::AwaitWithTimeout(const Condition& cond, Duration timeout) {
  const LockedCondition locked = {this, cond};
  const Condition condition(&locked);
  return Waiting(this, [&] {
    return CALL_REAL(bool, "_ZN",
                     "5Mutex16AwaitWithTimeoutERKNS0_9ConditionENS0_8DurationE",
                     this, &condition, timeout);
  });
}

// All of CondVar's waits end here.
bool CondVar::WaitCommon(Mutex* mutex,
                         synchronization_internal::KernelTimeout t) {
  return Waiting(mutex, [&] {
    return CALL_REAL(bool, "_ZN",
                     "7CondVar10WaitCommonEPNS0_5MutexENS0_"
                     "24synchronization_internal13KernelTimeoutE",
                     this, mutex, t);
  });
}

void Notification::Notify() {
  __tsan_release(this);
  CALL_REAL(void, "_ZN", "12Notification6NotifyEv", this);
}

void Notification::WaitForNotification() const {
  CALL_REAL(void, "_ZNK", "12Notification19WaitForNotificationEv", this);
  __tsan_acquire(const_cast<Notification*>(this));
}

bool Notification::WaitForNotificationWithTimeout(Duration timeout) const {
  const bool notified =
      CALL_REAL(bool, "_ZNK",
                "12Notification30WaitForNotificationWithTimeoutENS0_8DurationE",
                this, timeout);
  if (notified) __tsan_acquire(const_cast<Notification*>(this));
  return notified;
}

ABSL_NAMESPACE_END
}  // namespace absl
