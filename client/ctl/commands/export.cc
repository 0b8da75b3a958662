// tunerctl export: writes entries, pins and denials to a file.

#include <filesystem>

#include "cache/cache.h"
#include "client/ctl/access/cache_access.h"
#include "client/ctl/command.h"
#include "client/ctl/flags/filter_flags.h"
#include "client/ctl/output/records.h"
#include "host/atomic_file.h"
#include "host/files.h"

namespace tunerd::ctl {
namespace {

// The export is renamed into place, which must not replace a device or the
// cache.
absl::Status CheckExportTarget(const std::string& path, const std::string& db) {
  std::error_code error;
  if (PathExists(path) && !std::filesystem::is_regular_file(path, error)) {
    return absl::InvalidArgumentError(
        path + " is not a regular file; - means standard output");
  }
  for (const char* suffix : {"", "-wal", "-shm", ".tunerd-lock"}) {
    if (Canonical(path) == Canonical(db) + suffix) {
      return absl::InvalidArgumentError(path + " is the cache itself");
    }
  }
  return absl::OkStatus();
}

class ExportCommand : public Command {
 public:
  Help Declare(const Flags& flags) override {
    flags.Text("FILE", "", file_, "The file to write; - is standard output");
    DeclareDb(flags, db_);
    filters_.Declare(flags);
    return {
        "export",
        "Write entries, pins and denials to a file",
        {"export kernels.jsonl", "export h100.jsonl --gpu H100 --cudnn 9.19"}};
  }

  absl::StatusOr<Exit> Run(const Globals& globals, Console& out) override {
    if (file_.empty()) {
      return absl::InvalidArgumentError("name the FILE to write, or -");
    }
    ASSIGN_OR_RETURN(
        const std::unique_ptr<CacheAccess> cache_access,
        CacheAccess::Open(globals, db_, CacheAccess::Use::kRead, out));
    if (cache_access == nullptr)
      return absl::NotFoundError("nothing to export");
    // Read the file even if a daemon runs, because that gives one consistent
    // snapshot.
    ASSIGN_OR_RETURN(
        const auto cache,
        Cache::Open(cache_access->path(), {.access = Cache::Access::kRead}));
    RETURN_IF_ERROR(Write(*cache, out));
    for (const std::string& warning : cache->Warnings()) {
      out.Note("warning: " + warning);
    }
    if (globals.format != Format::kTable && file_ != "-") {
      const Record record = {{"db", cache->path()},
                             {"file", file_},
                             {"entries", entries_},
                             {"pins", pins_},
                             {"denials", denials_}};
      RecordWriter(globals.format, record, out).Write(record);
    } else {
      out.Summary(absl::StrCat(
          "Exported ", Counted(entries_, "entry", "entries"), ", ",
          Counted(pins_, "pin", "pins"), " and ",
          Counted(denials_, "denial", "denials"), " from ", cache->path()));
    }
    return Exit::kDone;
  }

 private:
  absl::Status Write(Cache& cache, Console& out) {
    std::unique_ptr<AtomicFile> file;
    if (file_ != "-") {
      RETURN_IF_ERROR(CheckExportTarget(file_, cache.path()));
      ASSIGN_OR_RETURN(file, AtomicFile::Create(Canonical(file_)));
      file->RemoveOnFatalSignal();
    }
    const absl::Status status =
        cache.Export(filters_.Filters(), [&](const v1::ExportLine& line) {
          entries_ += line.has_entry() ? 1 : 0;
          pins_ += line.has_pin() ? 1 : 0;
          denials_ += line.has_denial() ? 1 : 0;
          ASSIGN_OR_RETURN(const std::string text, FormatExportLine(line));
          if (file != nullptr) return file->Write(text);
          out.Write(text);
          return out.ok() ? absl::OkStatus() : absl::CancelledError();
        });
    if (!out.ok()) return absl::OkStatus();  // The console reports it.
    RETURN_IF_ERROR(status);
    return file != nullptr ? file->Commit() : absl::OkStatus();
  }

  std::string file_;
  std::string db_;
  FilterFlags filters_;
  uint64_t entries_ = 0;
  uint64_t pins_ = 0;
  uint64_t denials_ = 0;
};

}  // namespace

std::unique_ptr<Command> MakeExportCommand() {
  return std::make_unique<ExportCommand>();
}

}  // namespace tunerd::ctl
