#include "tuner/verify/verifier.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "conv/problem.h"
#include "tuner/verify/tolerance.h"

namespace tunerd {
namespace {

// The reference's cost is samples * terms, so long sums get fewer samples.
constexpr int64_t kReferenceTerms = int64_t{1} << 26;
constexpr int64_t kMinSamples = 96;

Operand OperandOf(const v1::Tensor& tensor, void* data) {
  Operand operand = {data, {{1, 1, 1, 1, 1}}, {}};
  for (int i = 0; i < tensor.dims_size(); ++i) {
    const int axis = i < 2 ? i : i + 5 - tensor.dims_size();
    operand.dims.at[axis] = tensor.dims(i);
    operand.strides.at[axis] = tensor.strides(i);
  }
  return operand;
}

// The element that is `back` before the last in memory.
Index FromEnd(const Operand& tensor, int64_t back) {
  std::array<int, 5> axes = {0, 1, 2, 3, 4};
  std::ranges::sort(axes, {},
                    [&](int axis) { return tensor.strides.at[axis]; });
  Index index{};
  for (const int axis : axes) {
    const int64_t size = tensor.dims.at[axis];
    index.at[axis] = size - 1 - back % size;
    back /= size;
  }
  return index;
}

// Kernels go wrong where tiles are cut off and where padding is read.
std::vector<Index> ChooseSamples(const Operand& output, size_t count) {
  std::vector<Index> samples;
  for (int corner = 0; corner < 32; ++corner) {
    Index& index = samples.emplace_back();
    for (int axis = 0; axis < 5; ++axis) {
      index.at[axis] = (corner >> axis & 1) * (output.dims.at[axis] - 1);
    }
  }
  for (int back = 1; back <= 16; ++back)
    samples.push_back(FromEnd(output, back));

  std::mt19937_64 random;  // NOLINT: sweeps are meant to repeat.
  const auto below = [&random](int64_t bound) {
    return static_cast<int64_t>(random() % static_cast<uint64_t>(bound));
  };
  while (samples.size() < count) {
    Index& index = samples.emplace_back();
    for (int axis = 0; axis < 5; ++axis) {
      index.at[axis] = below(output.dims.at[axis]);
    }
    if (samples.size() % 2 == 0) {
      const int64_t axis = below(5);
      const int64_t size = output.dims.at[axis];
      const int64_t depth = below(std::min<int64_t>(size, 3));
      index.at[axis] = below(2) == 0 ? depth : size - 1 - depth;
    }
  }
  return samples;
}

char* GuardBefore(const Workspace& region) {
  return static_cast<char*>(region.data) - kGuardBytes;
}

char* GuardAfter(const Workspace& region) {
  return static_cast<char*>(region.data) + region.bytes;
}

void Fail(v1::Failure::Cause cause, const std::string& detail,
          worker::Verdict& verdict) {
  if (verdict.has_failure()) return;
  verdict.mutable_failure()->set_cause(cause);
  verdict.mutable_failure()->set_detail(detail);
}

}  // namespace

Format FormatOf(v1::DataType dtype) {
  switch (dtype) {
    case v1::DATA_TYPE_F16:
      return Format::kF16;
    case v1::DATA_TYPE_BF16:
      return Format::kBf16;
    case v1::DATA_TYPE_F32:
      return Format::kF32;
    default:
      return Format::kF64;
  }
}

Geometry GeometryOf(const v1::Problem& problem,
                    const TensorAddresses& tensors) {
  Geometry g = {.result = problem.pass() == v1::PASS_FWD     ? Result::kY
                          : problem.pass() == v1::PASS_DGRAD ? Result::kX
                                                             : Result::kW,
                .format = FormatOf(problem.dtype()),
                .mirrored = problem.mode() == v1::MODE_CONVOLUTION,
                .x = OperandOf(problem.x(), tensors.x),
                .w = OperandOf(problem.w(), tensors.w),
                .y = OperandOf(problem.y(), tensors.y),
                .pad = {0, 0, 0},
                .stride = {1, 1, 1},
                .dilation = {1, 1, 1},
                .groups = problem.groups()};
  for (int i = 0; i < SpatialDims(problem); ++i) {
    const int axis = i + 3 - SpatialDims(problem);
    g.pad[axis] = problem.pad_before(i);
    g.stride[axis] = problem.stride(i);
    g.dilation[axis] = problem.dilation(i);
  }
  return g;
}

Verifier::Verifier(Inspector& inspector, const v1::Problem& problem,
                   const TensorAddresses& tensors)
    : inspector_(&inspector),
      problem_(problem),
      geometry_(GeometryOf(problem, tensors)) {}

absl::StatusOr<Verifier> Verifier::Create(Inspector& inspector,
                                          const v1::Problem& problem,
                                          const TensorAddresses& tensors) {
  Verifier verifier(inspector, problem, tensors);
  const Geometry& g = verifier.geometry_;
  const int64_t terms = TermCount(g);
  verifier.FillInputs(tensors);

  const std::vector<Index> samples = ChooseSamples(
      OutputOf(g),
      std::clamp<int64_t>(kReferenceTerms / terms, kMinSamples, kMaxSamples));
  for (const Index& index : samples) {
    verifier.offsets_.push_back(Offset(OutputOf(g), index));
  }
  ASSIGN_OR_RETURN(verifier.expected_, inspector.Reference(g, samples));
  return verifier;
}

void Verifier::FillInputs(const TensorAddresses& tensors) const {
  // Keeps long sums, and transforms of them, well inside f16's range.
  const double scale = std::min(
      1.0, std::pow(1024 / static_cast<double>(TermCount(geometry_)), 0.25));
  uint64_t seed = 0;
  for (const auto& [tensor, data] : {std::pair(&problem_.x(), tensors.x),
                                     std::pair(&problem_.w(), tensors.w),
                                     std::pair(&problem_.y(), tensors.y)}) {
    if (tensor == &Output(problem_)) continue;
    inspector_->FillRandom(geometry_.format, data, Span(*tensor), scale,
                           ++seed);
  }
}

void Verifier::Rehearse(const TensorAddresses& tensors) const {
  FillInputs(tensors);
  inspector_->Poison(OutputOf(GeometryOf(problem_, tensors)).data,
                     OutputBytes().bytes);
}

Workspace Verifier::OutputBytes() const {
  return {OutputOf(geometry_).data,
          static_cast<size_t>(Span(Output(problem_)) *
                              ElementBytes(problem_.dtype()))};
}

void Verifier::Prepare(const Workspace& workspace) const {
  for (const Workspace& region : {workspace, OutputBytes()}) {
    inspector_->Poison(GuardBefore(region), region.bytes + 2 * kGuardBytes);
  }
}

absl::StatusOr<Verifier::Finding> Verifier::Judge(
    const Workspace& workspace, v1::DataType compute_type,
    const v1::Notes& notes) const {
  const Workspace output = OutputBytes();
  const int64_t span = Span(Output(problem_));
  ASSIGN_OR_RETURN(
      const Observation seen,
      inspector_->Observe(geometry_.format, output.data, span,
                          {GuardBefore(output), GuardAfter(output),
                           GuardBefore(workspace), GuardAfter(workspace)},
                          offsets_));
  Finding finding;
  finding.digest = seen.output.digest;
  worker::Verdict& verdict = finding.verdict;

  constexpr const char* kPlaces[] = {"before the output", "after the output",
                                     "before the workspace",
                                     "after the workspace"};
  for (size_t i = 0; i < seen.trampled.size(); ++i) {
    if (seen.trampled[i] == 0) continue;
    Fail(v1::Failure::CAUSE_OVERRUN,
         absl::StrCat("it wrote ", seen.trampled[i], " bytes ", kPlaces[i]),
         verdict);
  }
  // The gaps of a strided output belong to someone else, and stay poisoned.
  const int64_t unwritten = static_cast<int64_t>(seen.output.poisoned) -
                            (span - Elements(Output(problem_)));
  if (unwritten < 0) {
    Fail(v1::Failure::CAUSE_OVERRUN, "it wrote into the gaps of the output",
         verdict);
  } else if (unwritten > 0) {
    Fail(v1::Failure::CAUSE_UNWRITTEN_OUTPUT,
         absl::StrCat("it left ", unwritten, " outputs unwritten"), verdict);
  } else if (seen.output.not_finite > 0) {
    Fail(v1::Failure::CAUSE_WRONG_RESULT,
         absl::StrCat(seen.output.not_finite, " outputs are not finite"),
         verdict);
  }
  if (verdict.has_failure()) return finding;

  verdict.mutable_check()->set_tolerance(
      Tolerance(problem_.dtype(), compute_type, notes, TermCount(geometry_)));
  CompareSamples(seen, verdict);
  return finding;
}

void Verifier::KeepOutput(void* copy) const {
  const Workspace output = OutputBytes();
  inspector_->Copy(copy, output.data, output.bytes);
}

absl::StatusOr<worker::Verdict> Verifier::JudgeAgainst(
    const void* copy, worker::Verdict own,
    const worker::Verdict& trusted) const {
  if (own.has_failure()) return own;
  const double most =
      (own.check().tolerance() + trusted.check().tolerance()) * TypicalOutput();
  ASSIGN_OR_RETURN(
      const uint64_t count,
      inspector_->CountDifferent(geometry_.format, OutputBytes().data, copy,
                                 Span(Output(problem_)), most));
  if (count > 0) {
    Fail(v1::Failure::CAUSE_WRONG_RESULT,
         absl::StrFormat("%d outputs differ from a plain kernel's by over %.2g",
                         count, most),
         own);
  }
  return own;
}

// All outputs share one scale, because transforms spread their errors evenly,
// also onto outputs that have few terms.
double Verifier::TypicalOutput() const {
  // The floor keeps f16's subnormals from mattering.
  double squares = 0x1p-20;
  for (const Sum& sum : expected_) squares = std::max(squares, sum.squares);
  return std::sqrt(squares);
}

void Verifier::CompareSamples(const Observation& seen,
                              worker::Verdict& verdict) const {
  const double typical = TypicalOutput();
  v1::Check& check = *verdict.mutable_check();
  check.set_samples(static_cast<int>(expected_.size()));
  for (size_t i = 0; i < expected_.size(); ++i) {
    const double got = Decode(geometry_.format, seen.samples[i]);
    const double error = std::abs(got - expected_[i].value) / typical;
    check.set_error(std::max(check.error(), error));
    if (!(error <= check.tolerance())) {
      Fail(
          v1::Failure::CAUSE_WRONG_RESULT,
          absl::StrFormat("element %d is %.9g, not %.9g +- %.2g", offsets_[i],
                          got, expected_[i].value, check.tolerance() * typical),
          verdict);
    }
  }
}

worker::Verdict JudgeRepeat(const Verifier::Finding& first,
                            const Verifier::Finding& second) {
  worker::Verdict verdict = second.verdict;
  if (first.digest == second.digest) {
    verdict.mutable_check()->set_repeated(true);
  } else {
    Fail(v1::Failure::CAUSE_NOT_REPEATABLE,
         "it claims determinism, but two runs gave different bits", verdict);
  }
  return verdict;
}

}  // namespace tunerd
