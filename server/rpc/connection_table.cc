#include "server/rpc/connection_table.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>

#include "base/unique_fd.h"
#include "server/common/fair_share.h"

namespace tunerd {
namespace {

constexpr rlim_t kMaxConnections = 4096;

// 0 if the descriptor is not an open socket.
ino_t SocketInode(int fd) {
  struct stat info = {};
  return fstat(fd, &info) == 0 && S_ISSOCK(info.st_mode) ? info.st_ino : 0;
}

}  // namespace

bool ConnectionTable::Admit(int fd) {
  ucred credentials = {};
  socklen_t size = sizeof credentials;
  if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) {
    return false;
  }
  const Peer peer = {credentials.uid, credentials.pid == getpid()};

  const absl::MutexLock lock(&mutex_);
  rows_.erase(fd);
  // No user may get the daemon restarted by crowding out its own check.
  if (!peer.is_daemon && !HasRoomFor(peer.user)) {
    ForgetClosed();
    if (!HasRoomFor(peer.user) && !EvictOneOf(peer.user)) return false;
  }
  rows_[fd] = {SocketInode(fd), std::make_shared<Peer>(peer), ++ticks_};
  return true;
}

bool ConnectionTable::Overfull() {
  const absl::MutexLock lock(&mutex_);
  if (std::ssize(rows_) > capacity_) ForgetClosed();
  return std::ssize(rows_) > capacity_;
}

ConnectionTable::Call ConnectionTable::BeginCall(int fd) {
  const absl::MutexLock lock(&mutex_);
  const auto row = rows_.find(fd);
  if (row == rows_.end()) return std::make_shared<Peer>(Peer{Requester().user});
  row->second.used_at = ++ticks_;
  return row->second.peer;
}

bool ConnectionTable::HasRoomFor(uid_t user) const {
  int held = 0;
  int free = capacity_;
  for (const auto& [fd, row] : rows_) {
    if (row.evicted) continue;
    --free;
    if (row.peer->user == user) ++held;
  }
  return WithinFairShare(held, free);
}

void ConnectionTable::ForgetClosed() {
  absl::erase_if(rows_, [](const auto& row) {
    return SocketInode(row.first) != row.second.inode;
  });
}

bool ConnectionTable::EvictOneOf(uid_t user) {
  auto oldest = rows_.end();
  for (auto next = rows_.begin(); next != rows_.end(); ++next) {
    const Row& row = next->second;
    const bool idle = !row.evicted && row.peer.use_count() == 1;
    if (idle && row.peer->user == user && !row.peer->is_daemon &&
        (oldest == rows_.end() || row.used_at < oldest->second.used_at)) {
      oldest = next;
    }
  }
  if (oldest == rows_.end()) return false;
  // gRPC may close the descriptor at any moment, but not a copy of it.
  const UniqueFd copy(fcntl(oldest->first, F_DUPFD_CLOEXEC, 0));
  if (SocketInode(copy.get()) != oldest->second.inode) {
    return SocketInode(oldest->first) != oldest->second.inode;
  }
  shutdown(copy.get(), SHUT_RDWR);
  oldest->second.evicted = true;
  return true;
}

int ClaimConnectionCapacity() {
  // Half of the descriptors are left for everything else.
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur =
      std::max(files.rlim_cur, std::min(files.rlim_max, 2 * kMaxConnections));
  setrlimit(RLIMIT_NOFILE, &files);
  return static_cast<int>(std::min(files.rlim_cur / 2, kMaxConnections));
}

}  // namespace tunerd
