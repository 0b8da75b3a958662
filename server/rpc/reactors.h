// Carries the calls of the clients' socket between gRPC and their handlers.
// They arrive and leave as bytes, so that a request is bounded before it is
// parsed, and an unread reply takes no thread and no more memory than its size.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/server_callback.h"
#include "server/common/fair_share.h"
#include "server/common/work_queue.h"
#include "server/rpc/connection_table.h"

namespace tunerd {

class TunerHandler;

// Starts calls, and bounds the memory that open calls hold. Never blocks.
// Thread-safe.
class Reactors {
 public:
  // `handler` must outlive this, and this the calls.
  explicit Reactors(TunerHandler& handler);

  // The reactors delete themselves.
  grpc::ServerUnaryReactor* Decide(ConnectionTable::Call peer,
                                   grpc::CallbackServerContext& context,
                                   const grpc::ByteBuffer& bytes,
                                   grpc::ByteBuffer& reply);
  grpc::ServerWriteReactor<grpc::ByteBuffer>* Tune(
      ConnectionTable::Call peer, const grpc::ByteBuffer& request);

  // Writes have a thread of their own. So reads never wait for them, and a
  // sweep's commit waits behind one at most.
  enum class DiskUse { kRead, kWrite };
  // From a request's bytes to its reply's.
  using Handler = std::function<absl::StatusOr<std::string>(absl::string_view)>;

  // For a call that may wait for the disk. `handler` runs on another thread.
  grpc::ServerUnaryReactor* Queue(ConnectionTable::Call peer,
                                  const grpc::ByteBuffer& request,
                                  grpc::ByteBuffer& response, DiskUse use,
                                  Handler handler);

 private:
  TunerHandler& handler_;
  // Shared, since gRPC may free a reply after the server has gone.
  const std::shared_ptr<FairShare> call_bytes_;
  FairShare queued_calls_;
  WorkQueue reads_;
  WorkQueue writes_{1};
};

grpc::Status ToGrpc(const absl::Status& status);

// A deadline on gRPC's monotonic clock.
gpr_timespec FromNow(absl::Duration delay);

}  // namespace tunerd
