// tunerctl deny: bars a kernel, lists the denials, or lifts one.

#include "base/text.h"
#include "client/ctl/access/cache_access.h"
#include "client/ctl/access/daemons.h"
#include "client/ctl/command.h"
#include "client/ctl/flags/denial_text.h"
#include "client/ctl/output/records.h"
#include "client/ctl/output/text_table.h"
#include "conv/list/values.h"
#include "conv/names.h"
#include "conv/select.h"

namespace tunerd::ctl {
namespace {

Record DenialRecord(const v1::Denial& denial) {
  const int64_t dims = denial.spatial_dims();
  return {{"kernel", FormatKernel(denial)},
          {"api", Name(denial.api())},
          {"pass", Name(denial.pass())},
          {"spatial_dims", dims != 0 ? dims : Cell()},
          {"cudnn", FormatCudnnRange(denial)},
          {"built_in", denial.built_in()},
          {"reason", TextCell(denial.reason())}};
}

void WriteDenials(absl::Span<const v1::Denial> denials, Format format,
                  Console& out) {
  if (format != Format::kTable) {
    RecordWriter writer(format, DenialRecord({}), out);
    for (const v1::Denial& denial : denials) writer.Write(DenialRecord(denial));
    return;
  }
  TextTable table("<<<<<", {"KERNEL", "PASS", "DIMS", "CUDNN", "REASON"});
  for (const v1::Denial& denial : denials) {
    const int dims = denial.spatial_dims();
    table.AddRow({FormatKernel(denial), Name(denial.pass()),
                  dims != 0 ? absl::StrCat(dims) : "all",
                  FormatCudnnRange(denial),
                  (denial.built_in() ? "(built in) " : "") + denial.reason()});
  }
  out.Write(table.Text());
}

absl::Status ListDenials(const Globals& globals, const std::string& db,
                         Console& out) {
  ASSIGN_OR_RETURN(
      const std::unique_ptr<CacheAccess> cache_access,
      CacheAccess::Open(globals, db, CacheAccess::Use::kRead, out));
  v1::ListRulesResponse rules;
  if (cache_access != nullptr) {
    ASSIGN_OR_RETURN(rules, cache_access->Rules());
  }
  std::vector<v1::Denial> denials(rules.denials().begin(),
                                  rules.denials().end());
  // A daemon lists the built-in denials, but a cache file does not hold them.
  if (denials.empty() || !denials.front().built_in()) {
    const std::vector<v1::Denial> built_in = BuiltInDenials();
    denials.insert(denials.begin(), built_in.begin(), built_in.end());
  }
  WriteDenials(denials, globals.format, out);
  if (cache_access != nullptr) {
    out.Summary(Counted(denials.size(), "denial", "denials") + " for " +
                cache_access->path());
  }
  return absl::OkStatus();
}

// Returns the cache's path.
absl::StatusOr<std::string> SendDenial(const Globals& globals,
                                       const std::string& db,
                                       const v1::SetDenialRequest& request,
                                       Console& out) {
  ASSIGN_OR_RETURN(const std::unique_ptr<CacheAccess> cache_access,
                   CacheAccess::Open(globals, db, CacheAccess::Use::kAdd, out));
  if (cache_access != nullptr) {
    RETURN_IF_ERROR(cache_access->SetDenial(request));
    return cache_access->path();
  }
  if (request.remove()) return absl::NotFoundError("there is no cache");
  // A kernel may be denied before any cache exists. Starting a daemon creates
  // it.
  ASSIGN_OR_RETURN(const TunerClient tuner, ConnectTuner(globals, {}, out));
  RETURN_IF_ERROR(tuner.daemon.connection->SetDenial(request, kCallTimeout));
  return tuner.daemon.status.db_path();
}

class DenyCommand : public Command {
 public:
  Help Declare(const Flags& flags) override {
    flags.Text(
        "KERNEL", "", kernel_,
        "An engine such as eng23, an algorithm such as FFT, or a number");
    flags.Parsed("--pass", "PASS", passes_, ParsePasses,
                 "cuDNN's: fwd, dgrad or wgrad");
    flags.Parsed("--api", "API", api_, ParseApi,
                 "Of a bare number: graph (the default) or legacy");
    flags.Value("--cudnn", "RANGE",
                "Such as 9.19, 9.8..9.14 or 9.8..; default: all",
                [this](absl::string_view text) {
                  return ParseCudnnRange(text, scope_);
                });
    flags.Value(
        "--spatial-dims", "2|3", "Only 2D (with 1D) or only 3D problems",
        [this](absl::string_view text) {
          if (text != "2" && text != "3") {
            return absl::InvalidArgumentError(Quoted(text) + " is not 2 or 3");
          }
          scope_.set_spatial_dims(text == "2" ? 2 : 3);
          return absl::OkStatus();
        });
    flags.Text("--reason", "TEXT", reason_, "Why, for people. Required");
    flags.Switch("--list", list_, "Show the denials, the built-in ones too");
    flags.Switch("--remove", remove_, "Lift the denial with this scope");
    DeclareDb(flags, db_);
    return {
        "deny",
        "Bar an engine or an algorithm",
        {"deny eng58 --pass wgrad --cudnn 9.8..9.14 --reason 'NaNs in our "
         "runs'",
         "deny eng58 --pass wgrad --cudnn 9.8..9.14 --remove", "deny --list"}};
  }

  absl::StatusOr<Exit> Run(const Globals& globals, Console& out) override {
    if (list_) {
      if (remove_ || !kernel_.empty() || !passes_.empty() || !reason_.empty() ||
          api_ != v1::API_UNSPECIFIED || scope_.ByteSizeLong() > 0) {
        return absl::InvalidArgumentError(
            "--list shows every denial, and takes no kernel or other flag");
      }
      RETURN_IF_ERROR(ListDenials(globals, db_, out));
      return Exit::kDone;
    }
    ASSIGN_OR_RETURN(const v1::SetDenialRequest request, Request());
    const absl::StatusOr<std::string> path =
        SendDenial(globals, db_, request, out);
    if (remove_ && absl::IsNotFound(path.status())) {
      return absl::NotFoundError(
          absl::StrCat(path.status().message(),
                       "; give the scope that tunerctl deny --list shows. "
                       "Built-in denials cannot be lifted"));
    }
    RETURN_IF_ERROR(path.status());
    WriteDenials({request.denial()}, globals.format, out);
    out.Note(absl::StrCat(remove_ ? "Lifted" : "Denied", " for every GPU of ",
                          *path));
    return Exit::kDone;
  }

 private:
  absl::StatusOr<v1::SetDenialRequest> Request() const {
    if (kernel_.empty()) {
      return absl::InvalidArgumentError(
          "name a kernel such as eng23, or give --list");
    }
    if (passes_.size() != 1) {
      return absl::InvalidArgumentError(
          "give one --pass: each pass numbers its kernels by itself");
    }
    if (!remove_ && reason_.empty()) {
      return absl::InvalidArgumentError(
          "give a --reason, for those who find the denial later");
    }
    v1::SetDenialRequest request;
    request.set_remove(remove_);
    v1::Denial& denial = *request.mutable_denial() = scope_;
    denial.set_api(api_);
    denial.set_pass(passes_.front());
    denial.set_reason(ValidUtf8(reason_));
    RETURN_IF_ERROR(ParseKernel(kernel_, denial));
    return request;
  }

  std::string kernel_;
  std::vector<v1::Pass> passes_;
  v1::Api api_ = v1::API_UNSPECIFIED;
  v1::Denial scope_;  // Its cuDNN range and spatial_dims.
  std::string reason_;
  std::string db_;
  bool list_ = false;
  bool remove_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeDenyCommand() {
  return std::make_unique<DenyCommand>();
}

}  // namespace tunerd::ctl
