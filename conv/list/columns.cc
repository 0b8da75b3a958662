#include "conv/list/columns.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "conv/list/values.h"
#include "conv/names.h"

namespace tunerd {
namespace {

Cell ToCell(bool value) { return value; }
Cell ToCell(int64_t value) { return value; }
Cell ToCell(const std::string& text) { return text.empty() ? Cell() : text; }
Cell ToCell(const Layer::Sizes& sizes) {
  return ToCell(absl::StrJoin(sizes, "x"));
}
Cell ToCell(const std::vector<Layer::Sizes>& lists) {
  return ToCell(absl::StrJoin(lists, "/", [](std::string* out, const auto& s) {
    *out += absl::StrJoin(s, "x");
  }));
}
template <typename Enum>
  requires std::is_enum_v<Enum>
Cell ToCell(Enum value) {
  return ToCell(Name(value));
}

template <auto field>
Cell GetField(const Case& c) {
  return ToCell(c.layer.*field);
}

template <auto field, auto parse>
absl::Status SetField(absl::string_view text, Case& c) {
  ASSIGN_OR_RETURN(c.layer.*field, parse(text));
  return absl::OkStatus();
}

template <auto field, auto parse>
constexpr Column Plain(const char* name, const char* help,
                       bool required = false) {
  return {name, help, required, GetField<field>, SetField<field, parse>};
}

absl::Status SetPadding(absl::string_view text, Case& c) {
  const std::string word = FoldWord(text);
  c.layer.same_padding = word == "same" || word == "'same'";
  if (c.layer.same_padding || word == "valid" || word == "'valid'") {
    return absl::OkStatus();
  }
  return SetField<&Layer::padding, ParseSizes>(text, c);
}

absl::Status SetCount(absl::string_view text, Case& c) {
  ASSIGN_OR_RETURN(c.count, ParseInteger(text));
  if (c.count >= 0 && c.count <= kMaxCount) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrFormat("must be from 0 to %d, not %d", kMaxCount, c.count));
}

absl::StatusOr<std::vector<Layer::Sizes>> ParseLists(absl::string_view text) {
  std::vector<Layer::Sizes> lists;
  for (const absl::string_view list : absl::StrSplit(text, '/')) {
    ASSIGN_OR_RETURN(lists.emplace_back(), ParseSizes(list));
  }
  return lists;
}

constexpr Column kColumns[] = {
    {"name", "A label for the output", false,
     [](const Case& c) { return ToCell(c.name); },
     [](absl::string_view text, Case& c) {
       c.name = std::string(text);
       return absl::OkStatus();
     }},
    Plain<&Layer::dtype, ParseDataType>("dtype", "f16, bf16, f32 or f64", true),
    Plain<&Layer::layout, ParseLayout>("layout", "nchw (the default) or nhwc"),
    Plain<&Layer::input, ParseSizes>(
        "input", "Batch x channels x 1 to 3 sizes, in any layout", true),
    Plain<&Layer::out_channels, ParseInteger>("out_channels",
                                              "The output's channels", true),
    Plain<&Layer::kernel, ParseSizes>("kernel", "3 for every axis, or 3x5",
                                      true),
    Plain<&Layer::stride, ParseSizes>("stride", "Default: 1"),
    {"padding", "Numbers, same or valid. Default: 0", false,
     GetField<&Layer::padding>, SetPadding},
    Plain<&Layer::dilation, ParseSizes>("dilation", "Default: 1"),
    Plain<&Layer::groups, ParseInteger>("groups", "Default: 1"),
    {"pass", "Some of fwd,dgrad,wgrad. Default: all", false,
     GetField<&Layer::pass>, nullptr},
    {"alignment", "Of each tensor's address, in bytes. Default: 16", false,
     [](const Case& c) {
       return c.layer.tensor_alignments.empty() ? c.layer.alignment : Cell();
     },
     SetField<&Layer::alignment, ParseInteger>},
    Plain<&Layer::transposed, ParseBool>("transposed",
                                         "The layer is a ConvTranspose"),
    Plain<&Layer::output_padding, ParseSizes>(
        "output_padding", "Of a transposed layer. Default: 0"),
    Plain<&Layer::compute, ParseDataType>(
        "compute", "f16, for f16 arithmetic on f16 data"),
    Plain<&Layer::mode, ParseMode>("mode", "convolution mirrors the filter"),
    Plain<&Layer::padding_after, ParseSizes>(
        "padding_after", "At each axis's end, if it is not as at its start"),
    Plain<&Layer::tensor_strides, ParseLists>(
        "tensor_strides", "Of input/weight/output, for the layout 'strided'"),
    Plain<&Layer::tensor_alignments, ParseSizes>(
        "tensor_alignments", "Of input x weight x output, if they differ"),
    Plain<&Layer::api, ParseApi>("api", "graph (the default) or legacy"),
    {"count", "How often one training step runs each pass. Default: 1", false,
     [](const Case& c) { return ToCell(c.count); }, SetCount},
};

absl::string_view TextOf(const RowText& row, const char* column) {
  const auto found = row.find(column);
  return found == row.end() ? "" : Trimmed(found->second);
}

}  // namespace

Case ToCase(const v1::Problem& problem) {
  return {.problem = problem, .layer = ToLayer(problem)};
}

std::string CellText(const Cell& cell) {
  const struct {
    std::string operator()(std::monostate) const { return ""; }
    std::string operator()(bool b) const { return b ? "true" : "false"; }
    std::string operator()(int64_t n) const { return absl::StrCat(n); }
    std::string operator()(uint64_t n) const { return absl::StrCat(n); }
    std::string operator()(double x) const {
      return absl::StrFormat("%.3f", x);
    }
    std::string operator()(const std::string& text) const { return text; }
  } to_text;
  return std::visit(to_text, cell);
}

absl::Span<const Column> Columns() { return kColumns; }

const Column* FindColumn(absl::string_view heading) {
  // PyTorch's and Keras's names for the same things.
  constexpr std::pair<absl::string_view, absl::string_view> kSynonyms[] = {
      {"datatype", "dtype"},    {"memoryformat", "layout"},
      {"inputshape", "input"},  {"inputsize", "input"},
      {"kernelsize", "kernel"}, {"strides", "stride"},
      {"pad", "padding"},       {"dilationrate", "dilation"}};
  std::string word = FoldWord(heading);
  for (const auto& [synonym, name] : kSynonyms) {
    if (word == synonym) word = std::string(name);
  }
  for (const Column& column : kColumns) {
    if (FoldWord(column.name) == word) return &column;
  }
  return nullptr;
}

absl::StatusOr<std::vector<Case>> ParseRow(const RowText& row,
                                           const ListDefaults& defaults) {
  Case c = {.layer = {.api = defaults.api}};
  std::vector<v1::Pass> passes = ListDefaults().passes;
  for (const Column& column : kColumns) {
    const absl::string_view text = TextOf(row, column.name);
    if (text.empty()) {
      if (!column.required) continue;
      return Annotate(absl::InvalidArgumentError("is required"), column.name);
    }
    if (column.set != nullptr) {
      RETURN_IF_ERROR(Annotate(column.set(text, c), column.name));
    } else {
      const auto own = ParsePasses(text);
      RETURN_IF_ERROR(Annotate(own.status(), column.name));
      passes = *own;
    }
  }
  if (!c.layer.tensor_alignments.empty() && !TextOf(row, "alignment").empty()) {
    return absl::InvalidArgumentError(
        "alignment: give either this or tensor_alignments");
  }
  if (defaults.force_api) c.layer.api = defaults.api;
  ASSIGN_OR_RETURN(c.layer, SpellOut(std::move(c.layer)));
  std::vector<Case> cases;
  for (const v1::Pass pass : passes) {
    c.layer.pass = pass;
    ASSIGN_OR_RETURN(c.problem, ToProblem(c.layer));
    if (std::ranges::count(defaults.passes, pass) > 0) cases.push_back(c);
  }
  return cases;
}

}  // namespace tunerd
