// A user's program that calls every function of the released client.h, and
// prints what it is served. `./dev compat-check` compiles it with that
// release's header, so it must use nothing newer.
#include <cudnn.h>
#include <tunerd/client.h>

#include <cstdlib>
#include <iostream>

namespace {

namespace td = tunerd::client;

void Check(cudnnStatus_t status, const char* what) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::cerr << what << ": cuDNN status " << status << "\n";
  std::exit(1);
}

// Its descriptors last until the program ends.
td::Convolution Describe(td::Pass pass) {
  td::Convolution layer;
  layer.pass = pass;
  Check(cudnnCreateTensorDescriptor(&layer.x), "x");
  Check(cudnnSetTensor4dDescriptor(layer.x, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT,
                                   8, 64, 28, 28),
        "x");
  Check(cudnnCreateFilterDescriptor(&layer.w), "w");
  Check(cudnnSetFilter4dDescriptor(layer.w, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW,
                                   64, 64, 3, 3),
        "w");
  Check(cudnnCreateConvolutionDescriptor(&layer.convolution), "convolution");
  Check(cudnnSetConvolution2dDescriptor(layer.convolution, 1, 1, 1, 1, 1, 1,
                                        CUDNN_CROSS_CORRELATION,
                                        CUDNN_DATA_FLOAT),
        "convolution");
  layer.y = layer.x;
  return layer;
}

void Print(const char* label, const td::AlgorithmChoice& choice) {
  Check(choice.status, choice.reason.c_str());
  std::cout << label << ": " << td::SourceName(choice.source) << ", algorithm "
            << choice.algorithm << ", " << choice.workspace_bytes << " bytes\n";
}

}  // namespace

int main() {
  cudnnHandle_t handle = nullptr;
  Check(cudnnCreate(&handle), "handle");
  const td::Convolution forward = Describe(td::Pass::kForward);
  const td::Convolution wgrad = Describe(td::Pass::kBackwardFilter);

  td::Options skipping;
  skipping.on_miss = td::OnMiss::kSkip;
  Print("skipping a miss", td::Client(skipping).ChooseAlgorithm(handle, wgrad));

  td::Client client;
  const td::AlgorithmChoice fastest = client.ChooseAlgorithm(handle, wgrad);
  Print("fastest", fastest);
  Check(fastest.ApplyTo(wgrad.convolution), "ApplyTo");

  td::Constraints deterministic;
  deterministic.deterministic = true;
  Print("deterministic", client.ChooseAlgorithm(handle, wgrad, deterministic));
  td::Constraints no_workspace;
  no_workspace.max_workspace_bytes = 0;
  Print("no workspace", client.ChooseAlgorithm(handle, wgrad, no_workspace));

  td::Constraints budget;
  budget.max_workspace_bytes = 2 << 20;
  const td::NetworkChoice network =
      client.ChooseAlgorithms(handle, {forward, wgrad}, budget);
  Check(network.status, "network");
  std::cout << "network: " << network.workspace_bytes << " bytes\n";
  for (const auto& choice : network.choices) Print("network's layer", choice);

  const td::Plan plan = client.BuildPlan(handle, forward, no_workspace);
  Check(plan.status, plan.reason.c_str());
  // The fake GPU reads and writes no memory.
  char data[4] = {};
  Check(plan.Execute(handle, data, data + 1, data + 2, data + 3), "Execute");
  std::cout << "plan: " << td::SourceName(plan.source) << ", " << plan.name
            << ", executed\n";
  return plan.get() != nullptr ? 0 : 1;
}
