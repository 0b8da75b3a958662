// A report for people, for scripts and for browsers.
#pragma once

#include <string>

#include "client/ctl/output/console.h"
#include "client/ctl/report/report.h"

namespace tunerd::ctl {

// What a report is about.
struct ReportSubject {
  std::string list;  // The file's name; empty for a shape.
  v1::DeviceModel device;
  v1::CudnnVersion cudnn;
};

std::string ReportText(const Report& report, const ReportSubject& subject);

// `format` is JSON or CSV.
void WriteReportRecords(const Report& report, const ReportSubject& subject,
                        Format format, Console& out);

// One page that needs no other file and runs no script.
std::string ReportHtml(const Report& report, const ReportSubject& subject);

// Texts that all three forms share. A figure based on no cases is "-".

std::string ShareText(double share);           // "12.5%"
std::string ChangeText(const TimePair& pair);  // "-38.0%"
std::string GainText(const TimePair& pair);    // "1.25x"

// A sentence for each group of cases that is left out for the same cause.
std::vector<std::string> LeftOutTexts(const Report& report);

}  // namespace tunerd::ctl
