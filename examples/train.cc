// Trains a small network with raw cuDNN calls and the kernels that tunerd
// chooses: first through the legacy API, then through graph plans, which may be
// rewrites.
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <functional>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "tunerd/client.h"

namespace {

namespace td = tunerd::client;

constexpr int kBatch = 16;
constexpr int kSide = 32;
constexpr std::array kChannels = {8, 32, 32, 8};
constexpr int kSteps = 400;
constexpr float kLearningRate = 0.005F;
constexpr td::Constraints kConstraints = {.max_workspace_bytes = 256 << 20};
constexpr std::array kPasses = {td::Pass::kForward, td::Pass::kBackwardData,
                                td::Pass::kBackwardFilter};
constexpr float kOne = 1;
constexpr float kZero = 0;

void Require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}
void Check(cudaError_t error) {
  Require(error == cudaSuccess, cudaGetErrorString(error));
}
void Check(cudnnStatus_t status) {
  Require(status == CUDNN_STATUS_SUCCESS, cudnnGetErrorString(status));
}

template <typename T>
std::shared_ptr<T> Own(cudnnStatus_t (*create)(T**),
                       cudnnStatus_t (*destroy)(T*)) {
  T* raw = nullptr;
  Check(create(&raw));
  return {raw, destroy};
}

std::shared_ptr<void> Allocate(size_t bytes) {
  void* raw = nullptr;
  Check(cudaMalloc(&raw, std::max<size_t>(bytes, 1)));
  return {raw, cudaFree};
}

// Values and their gradient, on the GPU.
struct Tensor {
  Tensor(int n, int c, int side)
      : count(static_cast<size_t>(n) * c * side * side) {
    Check(cudnnSetTensor4dDescriptor(shape.get(), CUDNN_TENSOR_NCHW,
                                     CUDNN_DATA_FLOAT, n, c, side, side));
  }

  void Randomize(std::mt19937& random, float deviation) const {
    std::normal_distribution<float> normal(0, deviation);
    std::vector<float> host(count);
    for (float& each : host) each = normal(random);
    Check(cudaMemcpy(value.get(), host.data(), bytes, cudaMemcpyHostToDevice));
  }

  size_t count;
  size_t bytes = count * sizeof(float);
  std::shared_ptr<cudnnTensorStruct> shape =
      Own(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
  std::shared_ptr<void> value = Allocate(bytes);
  std::shared_ptr<void> gradient = Allocate(bytes);
};

// One pass of one 3x3 layer. Each has a convolution descriptor of its own,
// because each may be given another math type.
struct Operation {
  Operation(td::Pass pass, const Tensor& input, const Tensor& weights,
            const Tensor& output, int inputs, int outputs)
      : description{pass, input.shape.get(), filter.get(), convolution.get(),
                    output.shape.get()},
        x((pass == td::Pass::kBackwardData ? input.gradient : input.value)
              .get()),
        w((pass == td::Pass::kBackwardFilter ? weights.gradient : weights.value)
              .get()),
        y((pass == td::Pass::kForward ? output.value : output.gradient).get()) {
    Check(cudnnSetFilter4dDescriptor(filter.get(), CUDNN_DATA_FLOAT,
                                     CUDNN_TENSOR_NCHW, outputs, inputs, 3, 3));
    Check(cudnnSetConvolution2dDescriptor(convolution.get(), 1, 1, 1, 1, 1, 1,
                                          CUDNN_CROSS_CORRELATION,
                                          CUDNN_DATA_FLOAT));
  }

  std::shared_ptr<cudnnFilterStruct> filter =
      Own(cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor);
  std::shared_ptr<cudnnConvolutionStruct> convolution =
      Own(cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor);
  td::Convolution description;
  void *x, *w, *y;
};

// Convolutions with ReLUs between them, which learn to reproduce their input.
class Network {
 public:
  explicit Network(cudnnHandle_t handle) : handle_(handle) {
    Check(cudnnSetActivationDescriptor(relu_.get(), CUDNN_ACTIVATION_RELU,
                                       CUDNN_PROPAGATE_NAN, 0));
    std::mt19937 random(1);
    for (const int channels : kChannels)
      maps_.emplace_back(kBatch, channels, kSide);
    maps_[0].Randomize(random, 1);
    for (size_t i = 0; i + 1 < kChannels.size(); ++i) {
      const int inputs = kChannels[i];
      const int outputs = kChannels[i + 1];
      weights_.emplace_back(outputs, inputs, 3)
          .Randomize(random, 1 / std::sqrt(9.0F * static_cast<float>(inputs)));
      for (const td::Pass pass : kPasses) {
        operations_.emplace_back(pass, maps_[i], weights_[i], maps_[i + 1],
                                 inputs, outputs);
      }
    }
  }

  // By layer, then in the order of kPasses.
  const std::vector<Operation>& operations() const { return operations_; }

  // `run` executes the operation of that index.
  void Train(const std::function<void(size_t)>& run) {
    const double first = Step(run);
    double last = first;
    for (int step = 1; step < kSteps; ++step) last = Step(run);
    std::printf("  loss %.3f -> %.3f in %d steps\n", first, last, kSteps);
    Require(last < first / 2, "the loss did not fall to half");
  }

 private:
  // Returns the mean squared error before the step.
  double Step(const std::function<void(size_t)>& run) {
    const size_t layers = weights_.size();
    for (size_t i = 0; i < layers; ++i) {
      if (const Tensor& t = maps_[i]; i > 0) {
        Check(cudnnActivationForward(handle_, relu_.get(), &kOne, t.shape.get(),
                                     t.value.get(), &kZero, t.shape.get(),
                                     t.value.get()));
      }
      run(3 * i);
    }
    const double loss = CompareWithInput();
    for (size_t i = layers; i-- > 0;) {
      run(3 * i + 1);
      run(3 * i + 2);
      Add(weights_[i], -kLearningRate / (kBatch * kSide * kSide),
          weights_[i].gradient.get(), weights_[i].value.get());
      if (const Tensor& t = maps_[i]; i > 0) {
        Check(cudnnActivationBackward(
            handle_, relu_.get(), &kOne, t.shape.get(), t.value.get(),
            t.shape.get(), t.gradient.get(), t.shape.get(), t.value.get(),
            &kZero, t.shape.get(), t.gradient.get()));
      }
    }
    return loss;
  }

  // Leaves the difference in the output's gradient.
  double CompareWithInput() {
    const Tensor& output = maps_.back();
    Check(cudaMemcpy(output.gradient.get(), output.value.get(), output.bytes,
                     cudaMemcpyDeviceToDevice));
    Add(output, -1, maps_[0].value.get(), output.gradient.get());
    std::vector<float> errors(output.count);
    Check(cudaMemcpy(errors.data(), output.gradient.get(), output.bytes,
                     cudaMemcpyDeviceToHost));
    double sum = 0;
    for (const double error : errors) sum += error * error;
    return sum / static_cast<double>(errors.size());
  }

  void Add(const Tensor& like, float factor, const void* from, void* to) {
    Check(cudnnAddTensor(handle_, &factor, like.shape.get(), from, &kOne,
                         like.shape.get(), to));
  }

  cudnnHandle_t handle_;
  std::shared_ptr<cudnnActivationStruct> relu_ =
      Own(cudnnCreateActivationDescriptor, cudnnDestroyActivationDescriptor);
  std::vector<Tensor> maps_;  // The input, then each layer's output.
  std::vector<Tensor> weights_;
  std::vector<Operation> operations_;
};

size_t WorkspaceFor(cudnnHandle_t handle, const td::Convolution& c,
                    const td::AlgorithmChoice& choice) {
  size_t bytes = 0;
  if (c.pass == td::Pass::kForward) {
    Check(cudnnGetConvolutionForwardWorkspaceSize(
        handle, c.x, c.w, c.convolution, c.y, choice.forward(), &bytes));
  } else if (c.pass == td::Pass::kBackwardData) {
    Check(cudnnGetConvolutionBackwardDataWorkspaceSize(
        handle, c.w, c.y, c.convolution, c.x, choice.backward_data(), &bytes));
  } else {
    Check(cudnnGetConvolutionBackwardFilterWorkspaceSize(
        handle, c.x, c.y, c.convolution, c.w, choice.backward_filter(),
        &bytes));
  }
  return bytes;
}

void Convolve(cudnnHandle_t handle, const Operation& op,
              const td::AlgorithmChoice& choice, void* workspace) {
  const td::Convolution& c = op.description;
  const size_t bytes = choice.workspace_bytes;
  if (c.pass == td::Pass::kForward) {
    Check(cudnnConvolutionForward(handle, &kOne, c.x, op.x, c.w, op.w,
                                  c.convolution, choice.forward(), workspace,
                                  bytes, &kZero, c.y, op.y));
  } else if (c.pass == td::Pass::kBackwardData) {
    Check(cudnnConvolutionBackwardData(handle, &kOne, c.w, op.w, c.y, op.y,
                                       c.convolution, choice.backward_data(),
                                       workspace, bytes, &kZero, c.x, op.x));
  } else {
    Check(cudnnConvolutionBackwardFilter(
        handle, &kOne, c.x, op.x, c.y, op.y, c.convolution,
        choice.backward_filter(), workspace, bytes, &kZero, c.w, op.w));
  }
}

// Prints an answer. Returns 1 if it is the heuristic's, else 0. A rewrite may
// need more workspace than cuDNN does, for its copies.
int Show(size_t index, const td::Answer& answer, size_t cudnn_bytes,
         bool rewrite = false) {
  constexpr std::array kNames = {"fwd", "dgrad", "wgrad"};
  std::printf("  layer %zu %-5s %-9s %10zu B  %s%s%s\n", index / 3 + 1,
              kNames[index % 3], td::SourceName(answer.source),
              answer.workspace_bytes, answer.name.c_str(),
              answer.reason.empty() ? "" : "  - ", answer.reason.c_str());
  Require(answer.workspace_bytes == cudnn_bytes ||
              (rewrite && answer.workspace_bytes > cudnn_bytes),
          "cuDNN asks for " + std::to_string(cudnn_bytes) + " B of workspace");
  return answer.source == td::Source::kHeuristic ? 1 : 0;
}

// Each of these two returns how many of its kernels the heuristic chose.

int TrainWithAlgorithms(td::Client& tuner, cudnnHandle_t handle) {
  std::puts("legacy API");
  Network network(handle);
  std::vector<td::Convolution> all;
  for (const Operation& op : network.operations())
    all.push_back(op.description);

  const td::NetworkChoice chosen =
      tuner.ChooseAlgorithms(handle, all, kConstraints);
  int guesses = 0;
  for (size_t i = 0; i < all.size(); ++i) {
    const td::AlgorithmChoice& choice = chosen.choices.at(i);
    Require(choice.ok(), choice.reason);
    Check(choice.ApplyTo(all[i].convolution));
    guesses += Show(i, choice, WorkspaceFor(handle, all[i], choice));
  }
  const auto workspace = Allocate(chosen.workspace_bytes);
  network.Train([&](size_t i) {
    Convolve(handle, network.operations()[i], chosen.choices[i],
             workspace.get());
  });
  return guesses;
}

int TrainWithPlans(td::Client& tuner, cudnnHandle_t handle) {
  std::puts("graph API");
  Network network(handle);
  std::vector<td::Plan> plans;
  size_t most = 0;
  int guesses = 0;
  for (const Operation& op : network.operations()) {
    const td::Plan plan =
        tuner.BuildFastestPlan(handle, op.description, kConstraints);
    Require(plan.ok(), plan.reason);
    int64_t bytes = 0;
    Check(cudnnBackendGetAttribute(plan.get(),
                                   CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                   CUDNN_TYPE_INT64, 1, nullptr, &bytes));
    guesses += Show(plans.size(), plan, bytes, plan.is_rewrite());
    most = std::max(most, plan.workspace_bytes);
    plans.push_back(plan);
  }
  const auto workspace = Allocate(most);
  network.Train([&](size_t i) {
    const Operation& op = network.operations()[i];
    Check(plans[i].Execute(handle, op.x, op.w, op.y, workspace.get()));
  });
  return guesses;
}

}  // namespace

int main(int argc, char** argv) try {
  td::Options options;
  bool require_daemon = false;
  for (const std::string& flag :
       std::vector<std::string>(argv + 1, argv + argc)) {
    if (flag == "--require-daemon") {
      require_daemon = true;
    } else if (flag == "--start-daemon") {
      options.start_daemon = true;
    } else {
      std::fputs(
          "Usage: tunerd-example-train [--start-daemon] [--require-daemon]\n",
          stderr);
      return flag == "--help" ? 0 : 2;
    }
  }
  Check(cudaSetDevice(0));
  const auto handle = Own(cudnnCreate, cudnnDestroy);
  td::Client tuner(options);
  int guesses = TrainWithAlgorithms(tuner, handle.get());
  guesses += TrainWithPlans(tuner, handle.get());
  Require(!require_daemon || guesses == 0,
          std::to_string(guesses) + " kernels did not come from tunerd");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "tunerd-example-train: %s\n", error.what());
  return 1;
}
