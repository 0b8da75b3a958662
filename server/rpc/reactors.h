// Carries Decide and Tune calls between gRPC and the TunerHandler. They arrive
// and leave as bytes, so that a request is bounded before it is parsed and an
// unread reply takes no more memory than its size.
#pragma once

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/server_callback.h"
#include "server/common/fair_share.h"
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
                                   const grpc::CallbackServerContext& context,
                                   const grpc::ByteBuffer& request,
                                   grpc::ByteBuffer& response);
  grpc::ServerWriteReactor<grpc::ByteBuffer>* Tune(
      ConnectionTable::Call peer, const grpc::ByteBuffer& request);

 private:
  TunerHandler& handler_;
  FairShare call_bytes_;
};

grpc::Status ToGrpc(const absl::Status& status);

// A deadline on gRPC's monotonic clock.
gpr_timespec FromNow(absl::Duration delay);

}  // namespace tunerd
