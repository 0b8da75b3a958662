#include "client/ctl/run/savings_reporter.h"

#include <algorithm>

#include "base/status.h"
#include "client/ctl/output/tables.h"
#include "client/ctl/run/route.h"
#include "client/rpc/connection.h"
#include "conv/savings.h"

namespace tunerd::ctl {

absl::Status SavingsReporter::Report(absl::Span<const job::Record> records) {
  std::map<std::string, const job::Record*> routes;
  std::map<std::string, TimesByLayer> totals;
  for (const job::Record& record : records) {
    if (!record.socket().empty()) routes[record.gpu_uuid()] = &record;
    if (record.served_ns() == 0) continue;
    Times& times = totals[record.gpu_uuid()]
                         [DescribeLayerAtAnySize(ToCase(record.problem()))];
    times.served_ns += record.served_ns();
    times.heuristic_ns += record.heuristic_ns();
  }
  absl::Status status;
  for (const auto& [uuid, route] : routes) {
    status.Update(Send(*route, totals[uuid], sent_[uuid]));
  }
  return status;
}

absl::Status SavingsReporter::Send(const job::Record& route,
                                   const TimesByLayer& total,
                                   TimesByLayer& sent) {
  std::vector<v1::Saving> news;
  for (const auto& [label, now] : total) {
    const Times& before = sent[label];
    if (now.served_ns <= before.served_ns) continue;
    const double served =
        1e-9 * static_cast<double>(now.served_ns - before.served_ns);
    const double heuristic = 1e-9 * (static_cast<double>(now.heuristic_ns) -
                                     static_cast<double>(before.heuristic_ns));
    v1::Saving& layer = news.emplace_back();
    layer.set_label(label.substr(0, kMaxSavingLabelBytes));
    layer.set_served_seconds(served);
    // A running job may have been read between its two counts.
    layer.set_heuristic_seconds(
        std::clamp(heuristic, served, kMaxClaimedGain * served));
  }
  if (news.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(EnsureListening(route));
  sent = total;

  // The daemon keeps only the first layers apart, so the best go first.
  std::ranges::stable_sort(news, std::greater(), SavedSeconds);
  FirstLayers layers(kMaxSavingsInRequest - 1);
  for (const v1::Saving& layer : news) layers.Add(layer);
  v1::AddSavingsRequest request;
  *request.mutable_layers() = layers.Rows();
  return Connection(route.socket()).AddSavings(request, kRouteTimeout);
}

}  // namespace tunerd::ctl
