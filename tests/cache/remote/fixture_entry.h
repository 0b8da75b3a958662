#pragma once

#include "absl/strings/str_cat.h"
#include "cache/remote/tier.h"
#include "conv/export.h"
#include "tests/support/support.h"

namespace tunerd::remote {

// The first entry of an export that is kept as a fixture.
inline Tier::Shared FixtureEntry(int format = 1) {
  Tier::Shared shared;
  EXPECT_OK(
      ReadExportFile(SourcePath(absl::StrCat("tests/cache/fixtures/export-",
                                             format, ".jsonl")),
                     [&](const v1::ExportLine& line) {
                       if (!shared.entry.has_key()) shared.entry = line.entry();
                       return absl::OkStatus();
                     }));
  return shared;
}

}  // namespace tunerd::remote
