// Converts between messages and the columns that several tables share.
#pragma once

#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/status.h"
#include "cache/sqlite/connection.h"
#include "tunerd/v1/admin.pb.h"
#include "tunerd/v1/entry.pb.h"

// Macros, so that statements stay literals. KeyValues gives the parameters.
#define TUNERD_KEY_COLUMNS \
  "problem, gpu, compute_capability, sm_count, cudnn, cuda_major"
#define TUNERD_KEY_PARAMETERS "?1, ?2, ?3, ?4, ?5, ?6"
#define TUNERD_KEY_MATCHES \
  "(" TUNERD_KEY_COLUMNS ") = (" TUNERD_KEY_PARAMETERS ")"

namespace tunerd {

// The key as ?1 to ?6, then `more`.
sql::Values KeyValues(const v1::Key& key, sql::Values more = {});

// The same, with layout, api, pass and dtype between them as ?7 to ?10.
sql::Values FilterableKeyValues(const v1::Key& key, sql::Values more);

double UnixSeconds(absl::Time time);

// InvalidArgument if the bytes would not parse again, as with a text that is
// not UTF-8.
absl::StatusOr<sql::Blob> ToBlob(const google::protobuf::MessageLite& message);

// DataLoss unless `bytes` are such a message, and not an empty one.
absl::Status FromBlob(absl::string_view bytes,
                      google::protobuf::MessageLite& message);

// The messages in the first column of a query.
template <typename Message>
absl::StatusOr<std::vector<Message>> QueryMessages(sql::Connection& db,
                                                   absl::string_view query,
                                                   sql::Values values = {}) {
  std::vector<Message> messages;
  sql::Rows rows = db.Query(query, std::move(values));
  while (rows.Next()) {
    RETURN_IF_ERROR(FromBlob(rows.Bytes(0), messages.emplace_back()));
  }
  RETURN_IF_ERROR(rows.status());
  return messages;
}

// A condition on the rows of entries or of pins.
struct Condition {
  std::string sql;
  sql::Values values;  // For the "?" in it. Empty if every row matches.
};

// InvalidArgument names the field.
absl::StatusOr<Condition> ToCondition(const v1::Filter& filter, absl::Time now);

// The same, and an empty filter needs `all`.
absl::StatusOr<Condition> ToCondition(const v1::ClearRequest& request,
                                      absl::Time now);

// Whether the row of `entry` would meet `condition`. Reads no table of `db`.
absl::StatusOr<bool> Matches(sql::Connection& db, const Condition& condition,
                             const v1::Entry& entry);

}  // namespace tunerd
