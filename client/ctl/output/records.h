// Output for scripts: flat records, as CSV or as a JSON object a line.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "client/ctl/output/console.h"
#include "conv/list/columns.h"

namespace tunerd::ctl {

// Fields by name, in the order in which they are written.
using Record = std::vector<std::pair<const char*, Cell>>;

// Writes `record` among the messages, for a command whose standard output is
// not its own. It takes one line as JSON, and two as CSV, with the header.
void NoteRecord(Format format, const Record& record, Console& out);

class RecordWriter {
 public:
  // `format` is JSON or CSV, whose header is written at once. Every record has
  // the fields of `sample`.
  RecordWriter(Format format, const Record& sample, Console& out);

  void Write(const Record& record);

 private:
  const Format format_;
  Console& out_;
};

// Empty text is an absent value.
inline Cell TextCell(const std::string& text) {
  return text.empty() ? Cell() : text;
}

}  // namespace tunerd::ctl
