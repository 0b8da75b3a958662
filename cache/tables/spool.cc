#include "cache/tables/spool.h"

#include <fcntl.h>

#include <cerrno>
#include <cstdlib>

#include "base/status.h"
#include "cache/sqlite/connection.h"
#include "google/protobuf/io/zero_copy_stream_impl.h"
#include "google/protobuf/util/delimited_message_util.h"

namespace tunerd {

absl::StatusOr<Spool> Spool::Create(const std::string& folder) {
  std::string path = folder + "/tunerd-import-XXXXXX";
  UniqueFd file(mkostemp(path.data(), O_CLOEXEC | O_APPEND));
  if (!file.valid()) {
    return sql::SystemError(errno, "cannot create a file in " + folder);
  }
  unlink(path.c_str());
  return Spool(folder, std::move(file));
}

absl::Status Spool::Add(const v1::ExportLine& line) {
  RETURN_IF_ERROR(checker_.Add(line));
  google::protobuf::io::FileOutputStream out(file_.get());
  if (google::protobuf::util::SerializeDelimitedToZeroCopyStream(line, &out) &&
      out.Flush()) {
    return absl::OkStatus();
  }
  return sql::SystemError(out.GetErrno(), "cannot write in " + folder_);
}

absl::Status Spool::ForEach(ExportVisitor visit) const {
  RETURN_IF_ERROR(checker_.Finish());
  lseek(file_.get(), 0, SEEK_SET);
  google::protobuf::io::FileInputStream in(file_.get());
  for (v1::ExportLine line; !line.end();) {
    line.Clear();
    if (!google::protobuf::util::ParseDelimitedFromZeroCopyStream(&line, &in,
                                                                  nullptr)) {
      return absl::InternalError("cannot read back a file in " + folder_);
    }
    RETURN_IF_ERROR(visit(line));
  }
  return absl::OkStatus();
}

}  // namespace tunerd
