// A report for people, for scripts and for browsers.
#pragma once

#include <string>
#include <vector>

#include "client/ctl/output/console.h"
#include "client/ctl/report/report.h"

namespace tunerd::ctl {

// What a report is about.
struct ReportSubject {
  std::string list;  // The file's name; empty for a shape.
  v1::DeviceModel device;
  v1::CudnnVersion cudnn;
  // What the user's jobs have saved of late, whatever their layers.
  std::vector<v1::Saving> saved_by_day;
};

std::string ReportText(const Report& report, const ReportSubject& subject);

// `format` is JSON or CSV.
void WriteReportRecords(const Report& report, const ReportSubject& subject,
                        Format format, Console& out);

// One page that needs no other file and runs no script.
std::string ReportHtml(const Report& report, const ReportSubject& subject);

// A pass that tuning makes faster. It points into a Report.
struct PassGain {
  const LayerTime* layer;
  v1::Pass pass;
  const PassTime* time;

  // Against the heuristic's pick, or else the plain kernel.
  double saved_us() const;
};

// What the forms for people share. A figure based on no cases is "-".

std::string ShareText(double share);           // "12.5%"
std::string ChangeText(const TimePair& pair);  // "-38.0%"
std::string GainText(const TimePair& pair);    // "1.25x"

std::string HeuristicGainText(const PassTime& pass);

// "3", or "1-3" if the layer's passes run different numbers of times.
std::string CountText(const LayerTime& layer);

// The passes that are rewritten or gain notably, the largest saving first.
std::vector<PassGain> GainingPasses(const Report& report);

// "rewrite: fold W by 4, channels last (2.97x the plain kernel)", or empty.
std::string RewriteText(const PassTime& pass);

// "In all: 17.1 ms with cuDNN's heuristic, 15.2 ms tuned, a gain of 1.12x", or
// empty.
std::string TotalGainText(const Report& report);

// The comparisons that have cases. Of the workspace limits that cost next to
// nothing, only the tightest is kept.
std::vector<const Comparison*> ComparisonsToShow(const Report& report);

// A sentence for each group of cases that is left out for the same cause.
std::vector<std::string> LeftOutTexts(const Report& report);

}  // namespace tunerd::ctl
