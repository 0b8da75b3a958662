// Which services each socket offers, as a generic gRPC client sees them.

#include "google/protobuf/empty.pb.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/impl/codegen/proto_utils.h"
#include "host/paths.h"
#include "tests/server/calls.h"

namespace tunerd {
namespace {

using ::google::protobuf::Empty;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

// Gives the reply's bytes. An Empty carries any message as unknown fields.
absl::StatusOr<std::string> CallByName(const std::string& socket,
                                       const std::string& method,
                                       const std::string& bytes) {
  grpc::TemplatedGenericStub<Empty, Empty> stub(grpc::CreateChannel(
      "unix:" + socket, grpc::InsecureChannelCredentials()));
  Empty request;
  Empty reply;
  EXPECT_TRUE(request.ParseFromString(bytes));
  grpc::ClientContext context;
  grpc::CompletionQueue queue;
  grpc::Status status;
  const auto call = stub.PrepareUnaryCall(&context, method, request, &queue);
  call->StartCall();
  call->Finish(&reply, &status, nullptr);
  void* tag = nullptr;
  bool ok = false;
  queue.Next(&tag, &ok);
  if (status.ok()) return reply.SerializeAsString();
  return absl::Status(static_cast<absl::StatusCode>(status.error_code()),
                      status.error_message());
}

// Sets one string field of a ServerReflectionRequest.
std::string Reflect(const std::string& socket, int field,
                    const std::string& text) {
  Empty request;
  Empty::GetReflection()->MutableUnknownFields(&request)->AddLengthDelimited(
      field, text);
  const auto reply = CallByName(
      socket, "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
      request.SerializeAsString());
  EXPECT_OK(reply);
  return reply.value_or("");
}

TEST(ServicesTest, ReflectionDescribesEachSocketsOwnService) {
  constexpr int kFileContainingSymbol = 4;
  constexpr int kListServices = 7;
  DaemonProcess daemon;
  ASSERT_OK(daemon.Start());
  EXPECT_THAT(Reflect(daemon.socket(), kListServices, "*"),
              AllOf(HasSubstr("tunerd.v1.Tuner"), Not(HasSubstr("Admin"))));
  EXPECT_THAT(Reflect(AdminSocket(daemon.socket()), kListServices, "*"),
              HasSubstr("tunerd.v1.Admin"));
  EXPECT_THAT(
      Reflect(daemon.socket(), kFileContainingSymbol, "tunerd.v1.Tuner"),
      HasSubstr("DecideRequest"));
}

TEST(ServicesTest, BothSocketsAnswerHealthChecks) {
  DaemonProcess daemon;
  ASSERT_OK(daemon.Start());
  EXPECT_OK(daemon.connection().CheckHealth(kPatience));
  EXPECT_OK(Connection(AdminSocket(daemon.socket())).CheckHealth(kPatience));
}

TEST(ServicesTest, AdminCallsDoNotExistOnTheClientSocket) {
  DaemonProcess daemon;
  ASSERT_OK(daemon.Start());
  for (const char* name : {"Clear", "Drain", "SetPin", "SetDenial"}) {
    const std::string method = absl::StrCat("/tunerd.v1.Admin/", name);
    const auto absent = Fails(absl::StatusCode::kUnimplemented, "");
    EXPECT_THAT(CallByName(daemon.socket(), method, ""), absent);
    EXPECT_THAT(CallByName(AdminSocket(daemon.socket()), method, ""),
                Not(absent));
  }
}

}  // namespace
}  // namespace tunerd
