// tunerctl import: stores an export, all of it or nothing.

#include <iostream>

#include "base/text.h"
#include "cache/cache.h"
#include "client/ctl/access/cache_access.h"
#include "client/ctl/access/daemons.h"
#include "client/ctl/command.h"
#include "client/ctl/output/records.h"
#include "host/environment.h"
#include "host/files.h"
#include "host/paths.h"

namespace tunerd::ctl {
namespace {

absl::StatusOr<Spool> SpoolExport(const std::string& file) {
  const std::string folder = EnvironmentValue("TMPDIR");
  ASSIGN_OR_RETURN(Spool spool,
                   Spool::Create(folder.empty() ? "/tmp" : folder));
  const auto add = [&](const v1::ExportLine& line) { return spool.Add(line); };
  RETURN_IF_ERROR(file == "-" ? ReadExport(std::cin, "standard input", add)
                              : ReadExportFile(file, add));
  return spool;
}

// The path for a new cache, for when CacheAccess::Open found none.
absl::StatusOr<std::string> FirstCachePath(const Globals& globals) {
  if (globals.system) return SystemDb();
  ASSIGN_OR_RETURN(const UserDbChoice choice, OwnDb());
  return choice.path;
}

class ImportCommand : public Command {
 public:
  Help Declare(const Flags& flags) override {
    flags.Text("FILE", "", file_, "An export; - is standard input");
    DeclareDb(flags, db_);
    return {"import",
            "Store an export's entries, pins and denials",
            {"import kernels.jsonl", "import kernels.jsonl --db new.db"}};
  }

  absl::StatusOr<Exit> Run(const Globals& globals, Console& out) override {
    if (file_.empty()) {
      return absl::InvalidArgumentError("name the FILE to import, or -");
    }
    ASSIGN_OR_RETURN(const Spool spool, SpoolExport(file_));
    ASSIGN_OR_RETURN(const std::string path, CachePath(globals, out));
    ASSIGN_OR_RETURN(const v1::ImportResponse done,
                     Import(globals, path, spool));
    for (const std::string& warning : done.warnings()) {
      out.Note("warning: " + warning);
    }
    if (globals.format != Format::kTable) {
      const Record record = {{"db", path},
                             {"added", done.added()},
                             {"replaced", done.replaced()},
                             {"kept", done.kept()},
                             {"pins", done.pins()},
                             {"denials", done.denials()}};
      RecordWriter(globals.format, record, out).Write(record);
      return Exit::kDone;
    }
    out.Write(absl::StrCat("Imported into ", Printable(path), ": ",
                           Counted(done.added(), "entry", "entries"),
                           " added, ", done.replaced(), " replaced, ",
                           done.kept(), " already measured as well; ",
                           Counted(done.pins(), "pin", "pins"), ", ",
                           Counted(done.denials(), "denial", "denials"), "\n"));
    return Exit::kDone;
  }

 private:
  // The file need not exist.
  absl::StatusOr<std::string> CachePath(const Globals& globals,
                                        Console& out) const {
    if (!db_.empty() && !globals.names_daemon) return Absolute(db_);
    ASSIGN_OR_RETURN(
        const std::unique_ptr<CacheAccess> cache_access,
        CacheAccess::Open(globals, db_, CacheAccess::Use::kAdd, out));
    if (cache_access != nullptr) return cache_access->path();
    ASSIGN_OR_RETURN(const std::string path, FirstCachePath(globals));
    return Absolute(path);
  }

  absl::StatusOr<v1::ImportResponse> Import(const Globals& globals,
                                            const std::string& path,
                                            const Spool& spool) const {
    ASSIGN_OR_RETURN(const auto daemon, DaemonOfCache(globals, db_, path));
    if (daemon) {
      return daemon->connection->Import(
          [&](ExportVisitor send) { return spool.ForEach(send); },
          absl::Hours(1));
    }
    // Only a daemon knows how large the cache may be.
    ASSIGN_OR_RETURN(
        const auto cache,
        Cache::Open(path, {.access = PathExists(path) ? Cache::Access::kWrite
                                                      : Cache::Access::kOwn,
                           .max_bytes = UINT64_MAX}));
    return cache->Import(spool);
  }

  std::string file_;
  std::string db_;
};

}  // namespace

std::unique_ptr<Command> MakeImportCommand() {
  return std::make_unique<ImportCommand>();
}

}  // namespace tunerd::ctl
