// export, import, and clear with a shared tier.

#include <filesystem>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "conv/export.h"
#include "host/files.h"
#include "tests/client/ctl/fixture.h"

namespace tunerd {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Transfer : public Tunerctl {
 protected:
  Transfer() { machine_.Set("TUNERD_REMOTE", std::nullopt); }

  std::string Exported(Words arguments = {}) const {
    arguments.insert(arguments.begin(), {"export", "-", "--db", db_});
    return Expect(0, arguments).out;
  }

  // Imports the fixture with one text replaced.
  ProcessOutput ImportEdited(int code, const std::string& from,
                             const std::string& to) const {
    EXPECT_THAT(text_, HasSubstr(from));
    const std::string file =
        machine_.Write("edited", absl::StrReplaceAll(text_, {{from, to}}));
    return Expect(code, {"import", file, "--db", db_});
  }

  // Written by the first release. It never changes.
  const std::string fixture_ =
      SourcePath("tests/cache/fixtures/export-1.jsonl");
  const std::string text_ = FileBytes(fixture_);
  // Only the header tells the same lines in today's format from those.
  const std::string exported_ =
      absl::StrReplaceAll(text_, {{"export\":1", "export\":2"}});
  const std::string db_ = machine_ / "other/cache.db";
};

TEST_F(Transfer, TheFirstReleasesExportOpensAndIsWrittenAgainTheSame) {
  EXPECT_THAT(Expect(0, {"import", fixture_, "--db", db_}).out,
              HasSubstr("4 entries added, 0 replaced, 0 already measured as "
                        "well; 1 pin, 1 denial"));
  EXPECT_EQ(Exported(), exported_);
  EXPECT_THAT(Field("kept", 0, {"import", fixture_, "--db", db_}),
              ElementsAre("4"));
  EXPECT_EQ(Exported(), exported_);
}

TEST_F(Transfer, RewritesTravelAndReplaceEntriesThatWereNotSearchedForThem) {
  const std::string file = SourcePath("tests/cache/fixtures/export-2.jsonl");
  ASSERT_OK(StartSystemDaemon());
  Expect(0, {"import", fixture_, "--system"});
  EXPECT_THAT(Expect(0, {"import", file, "--system"}).out,
              HasSubstr("0 entries added, 2 replaced, 2 already"));
  EXPECT_EQ(Expect(0, {"export", "-"}).out, FileBytes(file));
  EXPECT_THAT(Expect(0, {"import", fixture_, "--system"}).out,
              HasSubstr("0 replaced"));
}

TEST_F(Transfer, ExportClearImportGivesTheSameDumpThroughADaemon) {
  ASSERT_OK(StartSystemDaemon());
  Expect(0, {"import", fixture_, "--system"});
  Expect(0, {"tune", List({30, 10, 20})});
  const std::string dump = Expect(0, {"dump", "--format", "json"}).out;
  const std::string file = machine_ / "all.jsonl";
  EXPECT_THAT(Field("entries", 0, {"export", file}), ElementsAre("7"));
  Expect(0, {"clear", "--all", "--rules", "--system"});
  EXPECT_EQ(Expect(0, {"export", "-"}).out,
            "{\"tunerd_export\":2}\n{\"end\":true}\n");
  Expect(0, {"import", file, "--system"});
  EXPECT_EQ(Expect(0, {"dump", "--format", "json"}).out, dump);
  EXPECT_EQ(Expect(0, {"export", "-"}).out, FileBytes(file));
  EXPECT_THAT(system_.log(), HasSubstr("imported entries: 7"));
}

TEST_F(Transfer, ImportMakesTheFirstCacheOfAUser) {
  // Also for root, whose jobs would not read a system's cache with no service.
  Expect(0, {"import", fixture_});
  EXPECT_EQ(Expect(0, {"export", "-", "--user"}).out, exported_);
}

TEST_F(Transfer, FiltersSelectEntriesAndPinsButEveryDenial) {
  Expect(0, {"import", fixture_, "--db", db_});
  const Words lines = absl::StrSplit(exported_, '\n');
  EXPECT_THAT(Words(absl::StrSplit(Exported({"--api", "legacy"}), '\n')),
              ElementsAre(lines[0], lines[4], lines[6], lines[7], ""));
  EXPECT_THAT(
      Field("entries", 0,
            {"export", machine_ / "two", "--db", db_, "--pass", "dgrad,wgrad"}),
      ElementsAre("2"));
}

TEST_F(Transfer, TheBetterMeasuredEntryStays) {
  const std::string quick = "\"effort\":\"EFFORT_QUICK\"";
  const std::string deep = "\"effort\":\"EFFORT_DEEP\"";
  const std::string poor = ",\"provisional\":\"PROVISIONAL_MEMORY\"";
  ImportEdited(0, quick, deep + poor);
  EXPECT_THAT(ImportEdited(0, quick, quick).out, HasSubstr("4 replaced"));
  EXPECT_THAT(ImportEdited(0, quick, deep + poor).out, HasSubstr("0 replaced"));
  EXPECT_THAT(ImportEdited(0, quick, deep).out, HasSubstr("4 replaced"));
  EXPECT_THAT(ImportEdited(0, quick, quick).out, HasSubstr("0 replaced"));
  EXPECT_THAT(ImportEdited(0, quick, deep + ",\"budget\":\"9s\"").out,
              HasSubstr("4 replaced"));
}

TEST_F(Transfer, ABadLineIsNamedAndChangesNothing) {
  const struct {
    const char *from, *to, *message;
  } faults[] = {
      {"{\"tunerd_export\":1}", "dtype,input", ":1: not a tunerd export"},
      {"{\"tunerd_export\":1}", "{\"tunerd_recording\":1}", ":1: not a tunerd"},
      {"export\":1}", "export\":3,\"new\":1}",
       ":1: an export of format 3 needs"},
      {"{\"end\":true}\n", "", ":7: the export is cut short"},
      {"true}\n", "tr", ":8: the line is cut short"},
      {"true}\n", "true}\n{\"end\":true}", ":9: follows the end"},
      {"nondeterministic", "nondeterminstic", ":2: the line is cut short or"},
      {"\"alignment\":16", "\"alignment\":32",
       ":2: entry: key.problem: is not in"},
      {"API_LEGACY", "API_GRAPH",
       ":5: entry: ranking[0].choice: the graph API"},
      {"\"check\":{\"samples\":1", "\"check\":{\"samples\":0", "not verified"},
      {"\"check\":{", "\"check\":{\"error\":1,", "not within the tolerance"},
      {"\"time_us\":50", "\"time_us\":\"NaN\"", "ranking[0].timing"},
      {R"({"time_us":50,"host_us":20,"samples":3})", "{}",
       ":2: entry: ranking[0].timing.time_us"},
      {"\"nondeterministic\"", "\"down_converts\"", "narrows its inputs"},
      {"\"index\":\"1\"", "\"index\":\"2\"", "ranked twice"},
      {"\"EFFORT_QUICK\"", "7", ":2: entry: effort"},
      {"\"kernel\":\"", "\"kernel\":\"-", ":7: denial: kernel"}};
  for (const auto& [from, to, message] : faults) {
    EXPECT_THAT(ImportEdited(2, from, to).err, HasSubstr(message));
  }
  EXPECT_THAT(Expect(2, {"import", "/dev/zero", "--db", db_}).err,
              HasSubstr(":1: the line is too long"));
  EXPECT_THAT(Expect(2, {"import", machine_.path(), "--db", db_}).err,
              HasSubstr("directory"));
  EXPECT_FALSE(PathExists(db_));
}

TEST_F(Transfer, TheDaemonChecksLinesItselfAndStoresOnlyAWholeExport) {
  ASSERT_OK(StartSystemDaemon());
  const auto import = [&](void (*edit)(v1::ExportLine&), bool with_end) {
    return system_.connection().Import(
        [&](ExportVisitor send) {
          return ReadExportFile(fixture_, [&](v1::ExportLine line) {
            edit(line);
            return line.end() && !with_end ? absl::OkStatus() : send(line);
          });
        },
        kPatience);
  };
  EXPECT_THAT(import([](v1::ExportLine&) {}, false),
              Fails(absl::StatusCode::kInvalidArgument, "cut short"));
  const auto unverify = [](v1::ExportLine& line) {
    if (line.has_pin()) line.mutable_pin()->mutable_candidate()->clear_check();
  };
  EXPECT_THAT(import(unverify, true), Fails(absl::StatusCode::kInvalidArgument,
                                            "line 6: pin: candidate.check"));
  EXPECT_EQ(system_.status().entries(), 0);
}

TEST_F(Transfer, ExportReplacesNeitherTheCacheNorAFolder) {
  Expect(0, {"import", fixture_, "--db", db_});
  EXPECT_THAT(Expect(2, {"export", db_, "--db", db_}).err,
              HasSubstr("the cache itself"));
  EXPECT_THAT(Expect(2, {"export", machine_.path(), "--db", db_}).err,
              HasSubstr("regular file"));
  EXPECT_EQ(Exported(), exported_);
}

TEST_F(Transfer, AUsersDaemonInheritsTheTierAndClearSaysWhatComesBack) {
  const std::string tier = machine_ / "tier";
  machine_.Set("TUNERD_REMOTE", "file://" + tier);
  Expect(0, {"tune", List({1, 2})});
  EXPECT_THAT(Expect(0, {"clear", "--all", "--user"}).err,
              HasSubstr("come back"));
  Expect(0, {"tune", List({1, 2})});
  EXPECT_THAT(own_.Opened(), ElementsAre(1, 2));

  const Words clear = {"clear", "--all", "--user", "--shared"};
  StopOwnDaemons();
  machine_.Set("TUNERD_REMOTE", std::nullopt);
  EXPECT_THAT(Expect(2, clear).err, HasSubstr("TUNERD_REMOTE"));
  machine_.Set("TUNERD_REMOTE", "file://" + tier);
  EXPECT_THAT(Field("shared_entries", 0, clear), ElementsAre("2"));
  EXPECT_TRUE(std::filesystem::is_empty(tier));
}

}  // namespace
}  // namespace tunerd
