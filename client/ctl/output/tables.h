// Cases for people. A layer has a heading, and each of its passes a row below.
// Columns have fixed widths, so that a table of any length streams.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/types/span.h"
#include "client/ctl/output/console.h"
#include "client/ctl/output/results.h"

namespace tunerd::ctl {

// "stem: f16 nhwc 8x3x224x224 -> 64, kernel 7, stride 2, padding 3", without
// what is at its default.
std::string DescribeLayer(const Case& c);

// The same for all of the layer's sizes: "f16 nhwc Nx3xHxW -> 64, kernel 7".
std::string DescribeLayerAtAnySize(const Case& c);

// "NVIDIA H200, cuDNN 9.19.0".
std::string DescribeSetup(const v1::DeviceModel& device,
                          const v1::CudnnVersion& cudnn);

// "149 µs", or "-" for the 0 of something that was not timed.
std::string TimeText(double microseconds);

// "1.25x", or "-".
std::string RatioText(std::optional<double> ratio);

// A plain kernel's name, or "rewrite: fold W by 4, channels last".
std::string DescribeChoice(v1::Pass pass, const v1::Choice& choice);

std::unique_ptr<ResultWriter> MakeResultTable(Console& out);

// What each case asks of cuDNN.
void WriteCaseTable(absl::Span<const Case> cases, Console& out);

}  // namespace tunerd::ctl
