#include "tuner/protocol.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <string>

#include "base/clock.h"
#include "base/release.h"
#include "base/status.h"

namespace tunerd {
namespace {

// Far above the largest serialized plan.
constexpr uint32_t kMaxFrameBytes = 64 << 20;

absl::Status PeerGone() { return absl::AbortedError("the socket was closed"); }

absl::Status ReadExactly(int fd, absl::Time deadline, void* data, size_t size) {
  for (size_t done = 0; done < size;) {
    const absl::Duration left = deadline - Clock::Steady().Now();
    const timespec wait = absl::ToTimespec(
        std::clamp(left, absl::ZeroDuration(), absl::Hours(24)));
    pollfd readable = {.fd = fd, .events = POLLIN};
    if (ppoll(&readable, 1, &wait, nullptr) <= 0) {
      if (left > absl::ZeroDuration()) continue;
      return absl::DeadlineExceededError("no answer came in time");
    }
    const ssize_t n = recv(fd, static_cast<char*>(data) + done, size - done, 0);
    if (n < 0 && errno == EINTR) continue;
    if (n <= 0) return PeerGone();
    done += n;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SendMessage(int fd, const google::protobuf::MessageLite& message) {
  const auto size = static_cast<uint32_t>(message.ByteSizeLong());
  std::string frame(reinterpret_cast<const char*>(&size), sizeof size);
  if (!message.AppendToString(&frame)) {
    return absl::InternalError("a message is too large to send");
  }
  for (size_t done = 0; done < frame.size();) {
    const ssize_t n =
        send(fd, frame.data() + done, frame.size() - done, MSG_NOSIGNAL);
    if (n < 0 && errno == EINTR) continue;
    if (n < 0) return PeerGone();
    done += n;
  }
  return absl::OkStatus();
}

absl::Status ReceiveMessage(int fd, absl::Duration timeout,
                            google::protobuf::MessageLite& message) {
  const absl::Time deadline = Clock::Steady().Now() + timeout;
  uint32_t size = 0;
  RETURN_IF_ERROR(ReadExactly(fd, deadline, &size, sizeof size));
  if (size > kMaxFrameBytes) {
    return absl::AbortedError(
        absl::StrCat("a message claims ", size, " bytes"));
  }
  std::string bytes(size, '\0');
  RETURN_IF_ERROR(ReadExactly(fd, deadline, bytes.data(), size));
  if (!message.ParseFromString(bytes)) {
    return absl::AbortedError("a message is garbled");
  }
  return absl::OkStatus();
}

worker::Error ToError(const absl::Status& status) {
  worker::Error error;
  error.set_code(status.raw_code());
  error.set_message(std::string(status.message()));
  error.set_fatal(absl::IsAborted(status));
  return error;
}

absl::Status FromError(const worker::Error& error) {
  const auto code = static_cast<absl::StatusCode>(error.code());
  return {code == absl::StatusCode::kOk ? absl::StatusCode::kUnknown : code,
          error.message()};
}

int ServeSteps(int fd, worker::Hello hello, Runner* runner) {
  hello.set_release(Release());
  if (!SendMessage(fd, hello).ok() || runner == nullptr) return 1;
  worker::Step step;
  while (ReceiveMessage(fd, absl::InfiniteDuration(), step).ok()) {
    absl::StatusOr<worker::Result> done =
        runner->Do(step, absl::InfiniteDuration());
    worker::Result result;
    if (done.ok()) {
      result = *std::move(done);
    } else {
      *result.mutable_error() = ToError(done.status());
    }
    if (!SendMessage(fd, result).ok() || result.error().fatal()) return 1;
  }
  return 0;
}

}  // namespace tunerd
