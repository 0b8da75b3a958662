// No client can make the daemon's memory grow without a bound.

#include <deque>
#include <memory>
#include <thread>
#include <vector>

#include "grpcpp/create_channel.h"
#include "tests/server/calls.h"
#include "tunerd/v1/tuner.grpc.pb.h"

namespace tunerd {
namespace {

constexpr auto kExhausted = absl::StatusCode::kResourceExhausted;

class MemoryTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_OK(daemon_.Start()); }

  // Each empty problem is two bytes on the wire.
  static v1::DecideRequest EmptyProblems(int count) {
    v1::DecideRequest request;
    auto* unknown =
        v1::DecideRequest::GetReflection()->MutableUnknownFields(&request);
    for (int i = 0; i < count; ++i) {
      unknown->AddLengthDelimited(v1::DecideRequest::kProblemsFieldNumber, "");
    }
    return request;
  }

  DaemonProcess daemon_;
};

TEST_F(MemoryTest, ARequestOfCountlessProblemsIsRefusedBeforeItIsParsed) {
  const int64_t before = MemoryOf(daemon_, "VmHWM");
  EXPECT_THAT(daemon_.connection().Decide(EmptyProblems(500'000), kPatience),
              Fails(absl::StatusCode::kInvalidArgument, "problems: 500000"));
  // Parsed, they would take 100 MiB.
  EXPECT_LT(MemoryOf(daemon_, "VmHWM") - before, 48 << 20);
  EXPECT_THAT(daemon_.connection().Decide(EmptyProblems(2'000'000), kPatience),
              Fails(kExhausted, "larger than max"));
}

TEST_F(MemoryTest, TheOtherCallsAreBoundedBeforeTheyAreParsedToo) {
  v1::AddSavingsRequest layers;
  v1::ListEntriesRequest unknown_fields;
  for (int i = 0; i < 500'000; ++i) {
    layers.add_layers();
    v1::ListEntriesRequest::GetReflection()
        ->MutableUnknownFields(&unknown_fields)
        ->AddLengthDelimited(15, "");
  }
  const int64_t before = MemoryOf(daemon_, "VmHWM");
  std::vector<std::thread> clients;
  for (int i = 0; i < 8; ++i) {
    clients.emplace_back([&, copy = layers] {
      EXPECT_THAT(daemon_.connection().AddSavings(copy, kPatience),
                  Fails(absl::StatusCode::kInvalidArgument, "layers"));
    });
    clients.emplace_back([&, copy = unknown_fields] {
      EXPECT_THAT(daemon_.connection().ListEntries(copy, kPatience),
                  Fails(absl::StatusCode::kInvalidArgument, "64 KiB"));
    });
  }
  for (std::thread& client : clients) client.join();
  // Parsed, each would take 20 to 35 MiB.
  EXPECT_LT(MemoryOf(daemon_, "VmHWM") - before, 96 << 20);
}

// Makes calls, and never reads their replies.
class NonReader {
 public:
  // With so small a window, the daemon can send next to nothing.
  explicit NonReader(const std::string& socket) {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 16);
    stub_ = v1::Tuner::NewStub(grpc::CreateCustomChannel(
        "unix:" + socket, grpc::InsecureChannelCredentials(), arguments));
  }

  ~NonReader() {
    for (grpc::ClientContext& context : contexts_) context.TryCancel();
    queue_.Shutdown();
  }

  // Returns when the daemon has begun to reply.
  template <typename Method, typename Request>
  void Call(Method method, const Request& request) {
    auto call = (*stub_.*method)(&contexts_.emplace_back(), request, &queue_);
    call->ReadInitialMetadata(this);
    void* tag = nullptr;
    bool ok = false;
    queue_.Next(&tag, &ok);
    calls_.push_back(std::move(call));
  }

 private:
  std::unique_ptr<v1::Tuner::Stub> stub_;
  grpc::CompletionQueue queue_;
  std::deque<grpc::ClientContext> contexts_;
  std::vector<std::shared_ptr<void>> calls_;
};

TEST_F(MemoryTest, ListingsThatNobodyReadsHoldNoThread) {
  ASSERT_THAT(Ask(daemon_, 1, kWait), IsSwept());
  NonReader client(daemon_.socket());
  for (int i = 0; i < 100; ++i) {
    client.Call(&v1::Tuner::Stub::AsyncListEntries, v1::ListEntriesRequest());
  }
  EXPECT_EQ(daemon_.status().entries(), 1);
}

TEST_F(MemoryTest, HitsThatNobodyReadsCountUntilTheirCallerHasGone) {
  ASSERT_THAT(Ask(daemon_, 1, kWait), IsSwept());
  v1::DecideRequest request = DecideOn(std::vector<int>(64, 1));
  request.mutable_caller()->set_id(std::string(900'000, 'x'));
  const auto decide = [&] {
    return daemon_.connection().Decide(request, kPatience);
  };
  {
    NonReader client(daemon_.socket());
    for (int i = 0; i < 60; ++i) {
      client.Call(&v1::Tuner::Stub::AsyncDecide, request);
    }
    EXPECT_THAT(decide(), Fails(kExhausted, "read their replies"));
  }
  EXPECT_TRUE(BecomesTrue([&] { return decide().ok(); }));
}

TEST_F(MemoryTest, ACompressedRequestIsRefusedWithoutBeingInflated) {
  const int64_t before = MemoryOf(daemon_, "VmHWM");
  v1::DecideRequest request;
  request.mutable_caller()->mutable_id()->assign(100 << 20, 'x');
  v1::Tuner::Stub stub(grpc::CreateChannel("unix:" + daemon_.socket(),
                                           grpc::InsecureChannelCredentials()));
  grpc::ClientContext context;
  context.set_compression_algorithm(GRPC_COMPRESS_GZIP);
  v1::DecideResponse response;
  EXPECT_THAT(stub.Decide(&context, request, &response).error_message(),
              testing::HasSubstr("gzip"));
  EXPECT_LT(MemoryOf(daemon_, "VmHWM") - before, 48 << 20);
}

TEST_F(MemoryTest, AFullBatchOfTheLargestProblemsFitsInARequest) {
  v1::Problem largest = SampleProblem();
  const std::vector<int64_t> sizes(5, int64_t{1} << 62);
  for (v1::Tensor* tensor :
       {largest.mutable_x(), largest.mutable_w(), largest.mutable_y()}) {
    tensor->mutable_dims()->Assign(sizes.begin(), sizes.end());
    tensor->mutable_strides()->Assign(sizes.begin(), sizes.end());
  }
  v1::DecideRequest request;
  for (int i = daemon_.status().limits().max_batch(); i > 0; --i) {
    *request.add_problems() = largest;
  }
  EXPECT_OK(daemon_.connection().Decide(request, kPatience));
}

TEST_F(MemoryTest, UnreadStreamsAreBoundedAndLeaveRoomForSmallCalls) {
  ASSERT_THAT(Ask(daemon_, 1, kWait), IsSwept());
  v1::TuneRequest request = TuneOn(std::vector<int>(64, 1));
  request.mutable_caller()->set_id(std::string(900'000, 'x'));
  // The daemon can send next to nothing that is not read.
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 1024);
  v1::Tuner::Stub stub(
      grpc::CreateCustomChannel("unix:" + daemon_.socket(),
                                grpc::InsecureChannelCredentials(), arguments));

  std::deque<grpc::ClientContext> contexts;
  std::vector<std::unique_ptr<grpc::ClientReader<v1::TuneResponse>>> streams;
  v1::TuneResponse step;
  do {
    ASSERT_LT(streams.size(), 100U);
    streams.push_back(stub.Tune(&contexts.emplace_back(), request));
  } while (streams.back()->Read(&step));
  const grpc::Status refusal = streams.back()->Finish();
  EXPECT_EQ(refusal.error_code(), grpc::StatusCode::RESOURCE_EXHAUSTED);
  EXPECT_THAT(refusal.error_message(),
              testing::HasSubstr("read their replies"));
  EXPECT_THAT(Ask(daemon_, 1), IsHit());

  // A stream that was admitted loses nothing, however late it is read.
  int decisions = 1;
  while (streams.front()->Read(&step)) ++decisions;
  EXPECT_EQ(decisions, request.problems_size());
  for (grpc::ClientContext& context : contexts) context.TryCancel();
  EXPECT_TRUE(BecomesTrue([&] {
    return daemon_.connection()
        .Tune(request, kPatience, [](const v1::TuneResponse&) {})
        .ok();
  }));
}

}  // namespace
}  // namespace tunerd
