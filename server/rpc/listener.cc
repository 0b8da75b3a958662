#include "server/rpc/listener.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "absl/time/clock.h"
#include "base/clock.h"
#include "base/status.h"
#include "server/common/log.h"

namespace tunerd {
namespace {

// Well below the time for which a new daemon waits for the socket's lock.
constexpr absl::Duration kFileCheckInterval = absl::Milliseconds(500);
// Connections wait in the kernel's queue meanwhile.
constexpr absl::Duration kAcceptPause = absl::Milliseconds(10);

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Start(
    std::vector<Endpoint> endpoints, SocketLock& lock,
    ConnectionTable& connections) {
  std::unique_ptr<Listener> listener(new Listener(lock, connections));
  listener->stop_event_.Reset(eventfd(0, EFD_CLOEXEC));
  if (!listener->stop_event_.valid()) {
    return absl::ErrnoToStatus(errno, "eventfd");
  }
  for (Endpoint& endpoint : endpoints) {
    listener->sockets_.push_back({.endpoint = std::move(endpoint)});
    RETURN_IF_ERROR(Bind(listener->sockets_.back()));
  }
  listener->thread_ = std::thread(&Listener::Run, listener.get());
  return listener;
}

Listener::~Listener() {
  if (thread_.joinable()) {
    eventfd_write(stop_event_.get(), 1);
    thread_.join();
  }
  for (; !sockets_.empty(); sockets_.pop_back()) {
    const Socket& socket = sockets_.back();
    if (FileId::Of(socket.endpoint.path) == socket.file) {
      unlink(socket.endpoint.path.c_str());
    }
  }
}

absl::Status Listener::status() const {
  const absl::MutexLock lock(&mutex_);
  return status_;
}

absl::Status Listener::Bind(Socket& socket) {
  const std::string& path = socket.endpoint.path;
  if (struct stat old = {};
      lstat(path.c_str(), &old) == 0 && S_ISSOCK(old.st_mode)) {
    unlink(path.c_str());
  }
  sockaddr_un address = {.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  UniqueFd fd(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  // Nobody can connect before listen, so the mode is set in time.
  if (!fd.valid() ||
      bind(fd.get(), reinterpret_cast<const sockaddr*>(&address),
           sizeof address) != 0 ||
      chmod(path.c_str(), socket.endpoint.mode) != 0 ||
      listen(fd.get(), SOMAXCONN) != 0) {
    const absl::Status failure = absl::ErrnoToStatus(errno, path);
    return absl::FailedPreconditionError(
        absl::StrCat("cannot listen on ", failure.message()));
  }
  socket.fd = std::move(fd);
  socket.file = FileId::Of(path);
  return absl::OkStatus();
}

void Listener::Run() {
  const timespec timeout = absl::ToTimespec(kFileCheckInterval);
  absl::Time checked_at = Clock::Steady().Now();
  absl::Status restored;
  while (restored.ok()) {
    std::vector<pollfd> waits;
    waits.reserve(sockets_.size() + 1);
    for (const Socket& socket : sockets_) {
      waits.push_back({.fd = socket.fd.get(), .events = POLLIN});
    }
    waits.push_back({.fd = stop_event_.get(), .events = POLLIN});
    if (ppoll(waits.data(), waits.size(), &timeout, nullptr) < 0) {
      absl::SleepFor(kAcceptPause);
    }
    if (waits.back().revents != 0) return;
    for (size_t i = 0; i < sockets_.size(); ++i) {
      if (waits[i].revents != 0) Accept(sockets_[i]);
    }
    if (Clock::Steady().Now() - checked_at >= kFileCheckInterval) {
      restored = RestoreFiles();
      checked_at = Clock::Steady().Now();
    }
  }
  const absl::MutexLock lock(&mutex_);
  status_ = restored;
}

void Listener::Accept(const Socket& socket) {
  if (connections_.Overfull()) return absl::SleepFor(kAcceptPause);
  UniqueFd connection(
      accept4(socket.fd.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (connection.valid()) {
    accept_failed_ = false;
    if (connections_.Admit(connection.get())) {
      socket.endpoint.serve(std::move(connection));
    }
  } else if (const int error = errno; error != EAGAIN) {
    if (!std::exchange(accept_failed_, true)) {
      LogWarning(
          absl::ErrnoToStatus(error, "cannot accept a connection for now")
              .message());
    }
    absl::SleepFor(kAcceptPause);
  }
}

absl::Status Listener::RestoreFiles() {
  for (Socket& socket : sockets_) {
    const std::string& path = socket.endpoint.path;
    if (FileId::Of(path) == socket.file) continue;
    absl::Status restored = lock_.Renew();
    if (restored.ok()) restored = Bind(socket);
    if (!restored.ok()) {
      return absl::FailedPreconditionError(
          absl::StrCat("the socket ", path,
                       " was deleted or replaced: ", restored.message()));
    }
    LogWarning(absl::StrCat("the socket ", path,
                            " was deleted or replaced; listening again"));
  }
  return absl::OkStatus();
}

}  // namespace tunerd
