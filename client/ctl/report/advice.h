// From a report's figures to what a PyTorch user can do about them.
#pragma once

#include <vector>

#include "client/ctl/report/report.h"

namespace tunerd::ctl {

// Two runs of a whole model can differ by this much, so less is not worth
// acting on.
inline constexpr double kNotableChange = 0.03;

// Reads the comparisons of `report`, which is on `cases`.
std::vector<Advice> Advise(const Report& report, absl::Span<const Case> cases);

}  // namespace tunerd::ctl
