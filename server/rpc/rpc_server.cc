#include "server/rpc/rpc_server.h"

#include <atomic>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "grpcpp/create_channel_posix.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/grpcpp.h"
#include "grpcpp/server_posix.h"
#include "host/paths.h"
#include "host/unix_socket.h"
#include "server/rpc/admin_handler.h"
#include "server/rpc/connection_table.h"
#include "server/rpc/listener.h"
#include "server/rpc/reactors.h"
#include "server/rpc/requests.h"
#include "server/rpc/savings_handler.h"
#include "server/rpc/status_handler.h"
#include "tunerd/v1/admin.grpc.pb.h"
#include "tunerd/v1/tuner.grpc.pb.h"

namespace tunerd {
namespace {

constexpr absl::Duration kShutdownGrace = absl::Milliseconds(200);
// Each of the admin's calls takes one of gRPC's threads. On the clients' socket
// only reflection does.
constexpr int kMaxAdminThreads = 64;
constexpr int kMaxReflectionThreads = 8;
// For a line of an export.
constexpr int kMaxAdminMessageBytes = 4 << 20;
// gRPC receives all of a message before it looks at its size. Above this total,
// it cancels calls.
constexpr size_t kMaxTransportBytes = size_t{256} << 20;

template <typename Response>
grpc::Status Reply(absl::StatusOr<Response> result, Response* response) {
  if (!result.ok()) return ToGrpc(result.status());
  *response = *std::move(result);
  return grpc::Status::OK;
}

// A handler returns its reply, a status, or either.
absl::StatusOr<std::string> ReplyBytes(const google::protobuf::Message& reply) {
  return reply.SerializeAsString();
}
absl::StatusOr<std::string> ReplyBytes(const absl::Status& status) {
  RETURN_IF_ERROR(status);
  return "";
}
template <typename Response>
absl::StatusOr<std::string> ReplyBytes(const absl::StatusOr<Response>& result) {
  RETURN_IF_ERROR(result.status());
  return ReplyBytes(*result);
}

// Counts the calls, and tells whose each one is.
class Calls {
 public:
  // A pointer to the handlers, for the length of one call.
  struct Scope {
    const RpcServer::Handlers* operator->() const { return &handlers; }

    const RpcServer::Handlers& handlers;
    ConnectionTable::Call peer;
  };

  Calls(const RpcServer::Handlers& handlers, ConnectionTable& connections)
      : handlers_(handlers), connections_(connections) {}

  Scope Begin(const grpc::ServerContextBase& context) {
    // gRPC names a connection that it was handed by its descriptor.
    const std::string name = context.peer();
    int fd = -1;
    if (!absl::SimpleAtoi(absl::StripPrefix(name, "fd:"), &fd)) fd = -1;
    ConnectionTable::Call peer = connections_.BeginCall(fd);
    if (!peer->is_daemon) ++count_;
    return {handlers_, std::move(peer)};
  }

  uint64_t count() const { return count_; }

 private:
  const RpcServer::Handlers handlers_;
  ConnectionTable& connections_;
  std::atomic<uint64_t> count_ = 0;
};

template <template <typename> class... Methods>
struct WithMethods {
  using Service = v1::Tuner::Service;
};
template <template <typename> class First, template <typename> class... Rest>
struct WithMethods<First, Rest...> {
  using Service = First<typename WithMethods<Rest...>::Service>;
};

// Its methods run on gRPC's event threads, which must never block.
class TunerService final
    : public WithMethods<
          v1::Tuner::WithRawCallbackMethod_Decide,
          v1::Tuner::WithRawCallbackMethod_Tune,
          v1::Tuner::WithRawCallbackMethod_ListEntries,
          v1::Tuner::WithRawCallbackMethod_ListRules,
          v1::Tuner::WithRawCallbackMethod_GetStatus,
          v1::Tuner::WithRawCallbackMethod_AddSavings,
          v1::Tuner::WithRawCallbackMethod_ListSavings>::Service {
 public:
  TunerService(Calls& calls, TunerHandler& handler)
      : calls_(calls), reactors_(handler) {}

  grpc::ServerUnaryReactor* Decide(grpc::CallbackServerContext* context,
                                   const grpc::ByteBuffer* request,
                                   grpc::ByteBuffer* response) override {
    return reactors_.Decide(calls_.Begin(*context).peer, *context, *request,
                            *response);
  }

  grpc::ServerWriteReactor<grpc::ByteBuffer>* Tune(
      grpc::CallbackServerContext* context,
      const grpc::ByteBuffer* request) override {
    return reactors_.Tune(calls_.Begin(*context).peer, *request);
  }

  grpc::ServerUnaryReactor* ListEntries(grpc::CallbackServerContext* context,
                                        const grpc::ByteBuffer* request,
                                        grpc::ByteBuffer* response) override {
    return Queue<v1::ListEntriesRequest>(
        *context, *request, *response, Reactors::DiskUse::kRead,
        [](const Calls::Scope& call, const auto& parsed) {
          return call->status.ListEntries(parsed);
        });
  }

  grpc::ServerUnaryReactor* ListRules(grpc::CallbackServerContext* context,
                                      const grpc::ByteBuffer* request,
                                      grpc::ByteBuffer* response) override {
    return Queue<v1::ListRulesRequest>(
        *context, *request, *response, Reactors::DiskUse::kRead,
        [](const Calls::Scope& call, const auto& parsed) {
          return call->status.ListRules(parsed);
        });
  }

  grpc::ServerUnaryReactor* GetStatus(grpc::CallbackServerContext* context,
                                      const grpc::ByteBuffer* request,
                                      grpc::ByteBuffer* response) override {
    return Queue<v1::GetStatusRequest>(
        *context, *request, *response, Reactors::DiskUse::kRead,
        [](const Calls::Scope& call, const auto&) {
          return call->status.GetStatus();
        });
  }

  grpc::ServerUnaryReactor* AddSavings(grpc::CallbackServerContext* context,
                                       const grpc::ByteBuffer* request,
                                       grpc::ByteBuffer* response) override {
    return Queue<v1::AddSavingsRequest>(
        *context, *request, *response, Reactors::DiskUse::kWrite,
        [](const Calls::Scope& call, const auto& parsed) {
          return call->savings.Add(call.peer->user, parsed);
        });
  }

  grpc::ServerUnaryReactor* ListSavings(grpc::CallbackServerContext* context,
                                        const grpc::ByteBuffer* request,
                                        grpc::ByteBuffer* response) override {
    return Queue<v1::ListSavingsRequest>(
        *context, *request, *response, Reactors::DiskUse::kRead,
        [](const Calls::Scope& call, const auto& parsed) {
          return call->savings.List(parsed);
        });
  }

 private:
  template <typename Request, typename Handle>
  grpc::ServerUnaryReactor* Queue(const grpc::CallbackServerContext& context,
                                  const grpc::ByteBuffer& request,
                                  grpc::ByteBuffer& response,
                                  Reactors::DiskUse use, Handle handle) {
    const Calls::Scope call = calls_.Begin(context);
    return reactors_.Queue(
        call.peer, request, response, use,
        [call, handle](absl::string_view bytes) -> absl::StatusOr<std::string> {
          Request parsed;
          RETURN_IF_ERROR(ParseRequest(bytes, parsed));
          return ReplyBytes(handle(call, parsed));
        });
  }

  Calls& calls_;
  Reactors reactors_;
};

class AdminService final : public v1::Admin::Service {
 public:
  explicit AdminService(Calls& calls) : calls_(calls) {}

  grpc::Status Clear(grpc::ServerContext* context,
                     const v1::ClearRequest* request,
                     v1::ClearResponse* response) override {
    return Reply(calls_.Begin(*context)->admin.Clear(*request), response);
  }

  grpc::Status Drain(grpc::ServerContext* context,
                     const v1::DrainRequest* request,
                     v1::DrainResponse*) override {
    return ToGrpc(calls_.Begin(*context)->admin.Drain(*request));
  }

  grpc::Status SetPin(grpc::ServerContext* context,
                      const v1::SetPinRequest* request,
                      v1::SetPinResponse* response) override {
    return Reply(calls_.Begin(*context)->admin.SetPin(*request), response);
  }

  grpc::Status SetDenial(grpc::ServerContext* context,
                         const v1::SetDenialRequest* request,
                         v1::SetDenialResponse*) override {
    return ToGrpc(calls_.Begin(*context)->admin.SetDenial(*request));
  }

  grpc::Status Import(grpc::ServerContext* context,
                      grpc::ServerReader<v1::ExportLine>* lines,
                      v1::ImportResponse* response) override {
    return Reply(calls_.Begin(*context)->admin.Import(
                     [&](v1::ExportLine& line) { return lines->Read(&line); }),
                 response);
  }

 private:
  Calls& calls_;
};

// A server without a port, which is handed its connections.
absl::StatusOr<std::unique_ptr<grpc::Server>> BuildServer(
    grpc::Service& service, bool trusted) {
  grpc::ServerBuilder builder;
  builder.RegisterService(&service);
  builder.SetMaxReceiveMessageSize(trusted ? kMaxAdminMessageBytes
                                           : kMaxMessageBytes);
  if (!trusted) {
    // gRPC would inflate a request to a thousand times the limit, and only then
    // refuse it.
    builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
    builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
    builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
  }
  builder.SetResourceQuota(
      grpc::ResourceQuota()
          .SetMaxThreads(trusted ? kMaxAdminThreads : kMaxReflectionThreads)
          .Resize(kMaxTransportBytes));
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server != nullptr) return server;
  return absl::InternalError("cannot start gRPC");
}

Listener::Endpoint EndpointOf(grpc::Server& server, std::string path,
                              mode_t mode) {
  return {std::move(path), mode, [&server](UniqueFd connection) {
            grpc::AddInsecureChannelFromFd(&server, connection.Release());
          }};
}

}  // namespace

struct RpcServer::Impl {
  Impl(const Handlers& handlers, std::string path)
      : socket(std::move(path)),
        calls(handlers, connections),
        tuner(calls, handlers.tuner),
        admin(calls) {}

  const std::string socket;
  ConnectionTable connections{ClaimConnectionCapacity()};
  Calls calls;
  TunerService tuner;
  AdminService admin;
  std::unique_ptr<grpc::Server> tuner_server;
  std::unique_ptr<grpc::Server> admin_server;
  std::unique_ptr<Listener> listener;
};

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(
    const Handlers& handlers, SocketLock& lock, bool shared) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  auto impl = std::make_unique<Impl>(handlers, lock.socket());
  ASSIGN_OR_RETURN(impl->tuner_server,
                   BuildServer(impl->tuner, /*trusted=*/false));
  ASSIGN_OR_RETURN(impl->admin_server,
                   BuildServer(impl->admin, /*trusted=*/true));
  // Admin is first, so that both sockets exist once the clients' one does.
  std::vector<Listener::Endpoint> endpoints = {
      EndpointOf(*impl->admin_server, AdminSocket(impl->socket), 0600),
      EndpointOf(*impl->tuner_server, impl->socket, shared ? 0666 : 0600)};
  ASSIGN_OR_RETURN(impl->listener, Listener::Start(std::move(endpoints), lock,
                                                   impl->connections));
  return std::unique_ptr<RpcServer>(new RpcServer(std::move(impl)));
}

RpcServer::RpcServer(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

RpcServer::~RpcServer() {
  impl_->listener.reset();
  const gpr_timespec deadline = FromNow(kShutdownGrace);
  impl_->tuner_server->Shutdown(deadline);
  impl_->admin_server->Shutdown(deadline);
}

uint64_t RpcServer::calls() const { return impl_->calls.count(); }

absl::Status RpcServer::status() const { return impl_->listener->status(); }

absl::Status RpcServer::CallSelf(absl::Duration timeout) const {
  ASSIGN_OR_RETURN(UniqueFd fd, ConnectUnix(impl_->socket));
  grpc::ChannelArguments arguments;
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
  v1::Tuner::Stub stub(grpc::CreateCustomInsecureChannelFromFd(
      "tunerd", fd.Release(), arguments));
  grpc::ClientContext context;
  context.set_deadline(FromNow(timeout));
  v1::DecideResponse response;
  const grpc::Status status = stub.Decide(&context, {}, &response);
  return {static_cast<absl::StatusCode>(status.error_code()),
          status.error_message()};
}

}  // namespace tunerd
