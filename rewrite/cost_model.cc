#include "rewrite/cost_model.h"

#include <algorithm>
#include <cmath>

#include "base/integers.h"
#include "conv/problem.h"
#include "conv/recipe.h"
#include "rewrite/copy_launch.h"

namespace tunerd::rewrite {

Estimate EstimateTime(const v1::DeviceModel& device, const v1::Problem& problem,
                      const v1::Recipe& recipe, const Lowering& l) {
  const double sms = device.sm_count();
  const int bytes = ElementBytes(problem.dtype());
  const double dram = 21e3 * sms, l2 = 55e3 * sms, flops = 9.5e6 * sms / bytes;
  Estimate e;
  double touched = 0;
  for (const Role role : kRoles) {
    touched += static_cast<double>(l.InnerElements(role) * bytes);
    if (l.is_view[role]) continue;
    double slow = role == kW ? 2 : 1;
    if (role != kW && role == OutputRole(problem.pass())) {
      const TensorMap& map = role == kX ? l.x : l.y;
      if (!map.IsOneToOne() && map.inner_channels_last) slow = 2;
    }
    e.copies_us += 2.5 + slow * CopyTraffic(problem, l, role) / dram;
  }
  const bool to_x = problem.pass() == v1::PASS_DGRAD;
  const int64_t n = (to_x ? l.x : l.y).width, c = (to_x ? l.y : l.x).width;
  const double pixels = l.y.batch * l.y.Rows() * l.y.groups * l.w.Taps();
  const double work = 2 * pixels * CeilTo(n, 64) * CeilTo(c, 64 / bytes);
  const double reads = pixels * CeilTo(c, 64 / bytes) * bytes * CeilDiv(n, 128);
  e.inner_us = 4 + std::max({work / flops, reads / l2, touched / dram}) +
               0.1 * work / flops;
  if (recipe.layout() == v1::LAYOUT_NCHW && l.w.Taps() > 1)
    e.inner_us += 2 * touched / dram;
  return e;
}

}  // namespace tunerd::rewrite
