#include "client/ctl/output/tables.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "base/units.h"
#include "client/ctl/output/text_table.h"
#include "conv/choice.h"
#include "conv/names.h"
#include "conv/problem.h"

namespace tunerd::ctl {
namespace {

// Where the text of a row without figures begins.
constexpr size_t kRemarkIndent = 18;
// Where the column CHOICE begins.
constexpr size_t kChoiceIndent = 47;

// Prints one number if all axes are equal.
std::string ShortSizes(const Layer::Sizes& sizes) {
  const bool alike = std::ranges::count(sizes, sizes[0]) == std::ssize(sizes);
  return alike ? absl::StrCat(sizes[0]) : absl::StrJoin(sizes, "x");
}

// Leaves out the columns that PyTorch never sets.
std::string DescribeWithInput(const Case& c, absl::string_view input) {
  const Layer& layer = c.layer;
  std::string text =
      absl::StrCat(c.name, c.name.empty() ? "" : ": ", Name(layer.dtype), " ",
                   Name(layer.layout), " ", input, " -> ", layer.out_channels,
                   ", kernel ", ShortSizes(layer.kernel));
  const auto add = [&text](const char* column, const std::string& value,
                           const char* usual) {
    if (value != usual) absl::StrAppend(&text, ", ", column, " ", value);
  };
  add("stride", ShortSizes(layer.stride), "1");
  add("padding", ShortSizes(layer.padding), "0");
  add("dilation", ShortSizes(layer.dilation), "1");
  add("groups", absl::StrCat(layer.groups), "1");
  add("alignment", absl::StrCat(layer.alignment), "16");
  if (layer.transposed) text += ", transposed";
  add("output_padding", ShortSizes(layer.output_padding), "0");
  add("mode", Name(layer.mode), "cross_correlation");
  return text;
}

// Writes a layer's heading, unless the previous row has the same one.
void WriteLayerHeading(const Case& c, std::string& last, Console& out) {
  std::string heading = DescribeLayer(c);
  if (heading != last) out.Write(Wrapped("", heading, ", ", 4));
  last = std::move(heading);
}

std::string Remarks(const Case& c, const v1::Decision& d) {
  std::vector<std::string> remarks;
  // The daemon's message may have said it already.
  const auto mark = [&](bool holds, const char* words, const char* sign) {
    if (holds && !absl::StrContains(d.message(), sign))
      remarks.push_back(words);
  };
  if (d.has_tuned_problem())
    remarks.push_back("measured at " + TunedInput(c, d));
  if (d.provisional() != v1::PROVISIONAL_UNSPECIFIED) {
    remarks.push_back("provisional (" + Name(d.provisional()) + ")");
  }
  mark(d.prefer_heuristic(), "the heuristic may be faster", "heuristic");
  mark(d.not_stored(), "not stored", "not stored");
  mark(d.f32_compute_substituted(), "f32 in place of f16", "in place of f16");
  if (!d.message().empty()) remarks.push_back(d.message());
  return absl::StrJoin(remarks, "; ");
}

class ResultTable : public ResultWriter {
 public:
  explicit ResultTable(Console& out) : out_(out) {}

  void Write(const Case& c, const Answer& answer) override {
    WriteSectionHeading(c, answer);
    WriteLayerHeading(c, layer_, out_);
    const v1::Decision& d = answer.decision;
    const std::string lead = Lead(Name(c.layer.pass), Name(d.outcome()));
    if (!d.has_pick()) {
      out_.Write(Wrapped(lead, WhyUnanswered(d), " ", kRemarkIndent));
      return;
    }
    WriteKernel(lead, c, Served(d), d.baseline());
    if (d.has_rewrite()) {
      WriteKernel(Lead("", "(plain)"), c, d.pick(), d.baseline());
    }
    if (const std::string remarks = Remarks(c, d); !remarks.empty()) {
      out_.Write(Wrapped(Lead("", "") + "! ", remarks, " ", kRemarkIndent + 2));
    }
  }

 private:
  static std::string Lead(absl::string_view pass, absl::string_view outcome) {
    return absl::StrFormat("  %-7s%-9s", pass, outcome);
  }

  static std::string Figures(const std::string& lead, absl::string_view time,
                             absl::string_view gain,
                             absl::string_view workspace) {
    return absl::StrCat(lead, RightAligned(time, 7), RightAligned(gain, 8),
                        RightAligned(workspace, 12), "  ");
  }

  void WriteKernel(const std::string& lead, const Case& c,
                   const v1::Candidate& kernel, const v1::Candidate& baseline) {
    const std::string figures =
        Figures(lead, TimeText(kernel.timing().time_us()),
                RatioText(Gain(kernel, baseline)),
                FormatBytes(kernel.workspace_bytes()));
    out_.Write(Wrapped(figures,
                       DescribeChoice(c.problem.pass(), kernel.choice()), ", ",
                       kChoiceIndent + 2));
  }

  void WriteSectionHeading(const Case& c, const Answer& answer) {
    std::string heading = absl::StrFormat(
        "%s, %s API\n", DescribeSetup(answer.device, answer.cudnn),
        Name(c.problem.api()));
    if (heading == section_) return;
    out_.Write(absl::StrCat(
        section_.empty() ? "" : "\n", heading,
        Figures(Lead("PASS", "OUTCOME"), "TIME", "GAIN", "WORKSPACE"),
        "CHOICE\n"));
    section_ = std::move(heading);
    layer_.clear();
  }

  Console& out_;
  std::string section_;
  std::string layer_;
};

}  // namespace

std::string DescribeLayer(const Case& c) {
  std::string text = DescribeWithInput(c, absl::StrJoin(c.layer.input, "x"));
  static const Column* const kRare[] = {
      FindColumn("compute"), FindColumn("padding_after"),
      FindColumn("tensor_strides"), FindColumn("tensor_alignments")};
  for (const Column* column : kRare) {
    const std::string value = CellText(column->get(c));
    if (!value.empty()) absl::StrAppend(&text, ", ", column->name, " ", value);
  }
  return text;
}

std::string DescribeLayerAtAnySize(const Case& c) {
  constexpr const char* kSpatialAxes[] = {"W", "HxW", "DxHxW"};
  const Layer::Sizes& input = c.layer.input;
  return DescribeWithInput(
      c, absl::StrCat("Nx", input[1], "x", kSpatialAxes[input.size() - 3]));
}

std::string DescribeSetup(const v1::DeviceModel& device,
                          const v1::CudnnVersion& cudnn) {
  return absl::StrCat(Printable(device.name()), ", cuDNN ", FormatCudnn(cudnn));
}

std::string TimeText(double microseconds) {
  return microseconds > 0 ? FormatTime(absl::Microseconds(microseconds)) : "-";
}

std::string RatioText(std::optional<double> ratio) {
  return ratio ? absl::StrFormat("%.*fx", *ratio < 0.01 ? 4 : 2, *ratio) : "-";
}

std::string DescribeChoice(v1::Pass pass, const v1::Choice& choice) {
  return IsRewrite(choice) ? "rewrite: " + RewriteWords(choice)
                           : FormatChoice(pass, choice);
}

std::unique_ptr<ResultWriter> MakeResultTable(Console& out) {
  return std::make_unique<ResultTable>(out);
}

void WriteCaseTable(absl::Span<const Case> cases, Console& out) {
  constexpr char kRow[] = "  %-7s%-14s%10s%10s  %s\n";
  out.Write(absl::StrFormat(kRow, "PASS", "CUDNN CALL", "TENSORS", "GFLOP",
                            "WRITES"));
  std::string layer;
  for (const Case& c : cases) {
    const v1::Problem& p = c.problem;
    WriteLayerHeading(c, layer, out);
    out.Write(absl::StrFormat(
        kRow, Name(c.layer.pass), Name(p.api()) + " " + Name(p.pass()),
        FormatBytes(TensorBytes(p)), absl::StrFormat("%.2f", Flops(p) / 1e9),
        absl::StrJoin(Output(p).dims(), "x")));
  }
}

}  // namespace tunerd::ctl
