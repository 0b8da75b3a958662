#include "client/rpc/connection.h"

#include <sys/fsuid.h>

#include <array>
#include <atomic>
#include <filesystem>
#include <thread>

#include "absl/synchronization/notification.h"
#include "grpcpp/grpcpp.h"
#include "host/paths.h"
#include "tests/support/support.h"
#include "tunerd/v1/admin.grpc.pb.h"
#include "tunerd/v1/tuner.grpc.pb.h"

namespace tunerd {
namespace {

using ::absl::StatusCode;
using ::grpc::ServerContext;

constexpr absl::Duration kPatience = absl::Minutes(1);

class EchoTuner : public v1::Tuner::Service {
 public:
  grpc::Status Decide(ServerContext* /*context*/,
                      const v1::DecideRequest* request,
                      v1::DecideResponse* response) override {
    const std::string& id = request->caller().id();
    if (id == "refuse") return {grpc::INVALID_ARGUMENT, "no such field"};
    if (id == "hang") released.WaitForNotification();
    response->add_decisions()->set_message(
        id == "large" ? std::string(64 << 20, 'x') : id);
    return grpc::Status::OK;
  }

  grpc::Status Tune(ServerContext* /*context*/, const v1::TuneRequest* request,
                    grpc::ServerWriter<v1::TuneResponse>* stream) override {
    for (int i = 0; i < request->problems_size(); ++i) {
      stream->Write(Parse<v1::TuneResponse>(absl::StrCat("index: ", i)));
    }
    return {grpc::ABORTED, "that is all"};
  }

  absl::Notification released;
};

class CountingAdmin : public v1::Admin::Service {
 public:
  grpc::Status Clear(ServerContext* /*context*/,
                     const v1::ClearRequest* /*request*/,
                     v1::ClearResponse* response) override {
    response->set_entries(++clears);
    return grpc::Status::OK;
  }

  grpc::Status Drain(ServerContext* /*context*/,
                     const v1::DrainRequest* /*request*/,
                     v1::DrainResponse* /*response*/) override {
    ++drains;
    return {grpc::UNAVAILABLE, "stopping"};
  }

  std::atomic<int> clears = 0;
  std::atomic<int> drains = 0;
};

template <typename Service>
struct Served {
  explicit Served(const std::string& socket) {
    grpc::EnableDefaultHealthCheckService(true);
    server = grpc::ServerBuilder()
                 .AddListeningPort("unix:" + socket,
                                   grpc::InsecureServerCredentials())
                 .RegisterService(&service)
                 .BuildAndStart();
  }

  Service service;
  std::unique_ptr<grpc::Server> server;
};

absl::StatusOr<std::string> Echo(Connection& connection, const std::string& id,
                                 absl::Duration timeout = kPatience) {
  v1::DecideRequest request;
  request.mutable_caller()->set_id(id);
  ASSIGN_OR_RETURN(const v1::DecideResponse response,
                   connection.Decide(request, timeout));
  return response.decisions(0).message();
}

class ConnectionTest : public testing::Test {
 protected:
  TempDir dir_;
  const std::string socket_ = dir_ / "s";
  Connection connection_{socket_};
};

TEST_F(ConnectionTest, PassesOnRepliesAndTheDaemonsStatuses) {
  const Served<EchoTuner> daemon(socket_);
  EXPECT_EQ(Echo(connection_, "a", absl::InfiniteDuration()).value_or(""), "a");
  EXPECT_EQ(Echo(connection_, "refuse").status(),
            absl::InvalidArgumentError("no such field"));
}

TEST_F(ConnectionTest, AcceptsAReplyOf64MiB) {
  const Served<EchoTuner> daemon(socket_);
  ASSERT_OK_AND_ASSIGN(const std::string reply, Echo(connection_, "large"));
  EXPECT_EQ(reply.size(), 64 << 20);
}

TEST_F(ConnectionTest, ReportsEachStepOfAStreamAndThenItsEnd) {
  const Served<EchoTuner> daemon(socket_);
  std::vector<int> steps;
  EXPECT_THAT(
      connection_.Tune(
          Parse<v1::TuneRequest>("problems {} problems {}"), kPatience,
          [&](const v1::TuneResponse& step) { steps.push_back(step.index()); }),
      Fails(StatusCode::kAborted, "that is all"));
  EXPECT_THAT(steps, testing::ElementsAre(0, 1));
}

TEST_F(ConnectionTest, TheHealthCheckTellsServingFromNotServing) {
  const Served<EchoTuner> daemon(socket_);
  EXPECT_OK(connection_.CheckHealth(kPatience));
  daemon.server->GetHealthCheckService()->SetServingStatus(false);
  EXPECT_THAT(connection_.CheckHealth(kPatience),
              Fails(StatusCode::kUnavailable, "not serving"));
}

TEST_F(ConnectionTest, GivesUpAtTheTimeLimitAndWorksAfterwards) {
  Served<EchoTuner> daemon(socket_);
  EXPECT_THAT(
      Echo(connection_, "hang", absl::Milliseconds(20)),
      Fails(StatusCode::kDeadlineExceeded, "did not answer within 20ms"));
  daemon.service.released.Notify();
  EXPECT_OK(Echo(connection_, "a"));
}

TEST_F(ConnectionTest, NamesWhyTheSocketCannotBeReached) {
  const auto unavailable = [](const std::string& cause) {
    return Fails(StatusCode::kUnavailable, cause);
  };
  EXPECT_THAT(Echo(connection_, "a"),
              unavailable(socket_ + ": no such socket"));
  {
    const Served<EchoTuner> daemon(dir_ / "live");
    std::filesystem::create_hard_link(dir_ / "live", socket_);
  }
  EXPECT_THAT(Echo(connection_, "a"), unavailable("nobody is listening"));
  EXPECT_THAT(Connection(dir_.Write("file", "")).CheckHealth(kPatience),
              unavailable("not a socket"));
  EXPECT_THAT(Connection(dir_ / std::string(100, 'x')).CheckHealth(kPatience),
              unavailable("107 characters"));
}

TEST_F(ConnectionTest, NamesAPermissionThatIsDenied) {
  const Served<EchoTuner> daemon(socket_);
  std::filesystem::permissions(socket_, std::filesystem::perms::none);
  // Root may open anything, so this thread looks at files as nobody.
  const int previous = setfsuid(65534);
  const absl::Status status = connection_.CheckHealth(kPatience);
  setfsuid(previous);
  EXPECT_THAT(status, Fails(StatusCode::kUnavailable, "permission denied"));
}

TEST_F(ConnectionTest, TheFirstCallAfterADaemonsStartOrRestartSucceeds) {
  EXPECT_FALSE(Echo(connection_, "early").ok());
  for (int life = 0; life < 5; ++life) {
    const Served<EchoTuner> daemon(socket_);
    EXPECT_OK(life % 2 == 0 ? Echo(connection_, "a").status()
                            : connection_.CheckHealth(kPatience));
  }
}

TEST_F(ConnectionTest, ReachesASocketOfAnyName) {
  const Served<EchoTuner> daemon(socket_);
  const std::string odd = dir_ / "a b,c%41?d#e:\xc3\xa9\n";
  std::filesystem::create_hard_link(socket_, odd);
  EXPECT_OK(Connection(odd).CheckHealth(kPatience));
}

TEST_F(ConnectionTest, AdminCallsGoToTheAdminSocketAndAreNeverRepeated) {
  const Served<EchoTuner> daemon(socket_);
  EXPECT_THAT(connection_.Clear({}, kPatience),
              Fails(StatusCode::kUnavailable, AdminSocket(socket_)));
  const Served<CountingAdmin> admin(AdminSocket(socket_));
  ASSERT_OK_AND_ASSIGN(const v1::ClearResponse cleared,
                       connection_.Clear({}, kPatience));
  EXPECT_EQ(cleared.entries(), 1);
  EXPECT_THAT(connection_.Drain({}, kPatience),
              Fails(StatusCode::kUnavailable, "stopping"));
  EXPECT_EQ(admin.service.drains, 1);
}

TEST_F(ConnectionTest, ServesManyThreadsAcrossARestart) {
  for (int life = 0; life < 2; ++life) {
    const Served<EchoTuner> daemon(socket_);
    std::array<std::jthread, 4> threads;
    int next_id = 0;
    for (std::jthread& thread : threads) {
      thread = std::jthread([this, id = absl::StrCat(next_id++)] {
        for (int call = 0; call < 20; ++call) {
          EXPECT_EQ(Echo(connection_, id).value_or("failed"), id);
        }
      });
    }
  }
}

}  // namespace
}  // namespace tunerd
