#pragma once

#include "infiniband_exporter/analysis/checks/table.h"

// The ports and netdevs that the checks of RoCE judge.
namespace ibx::analysis::checks {

template <class Judge>
void for_each_roce_port(const CheckContext& context, CheckResult& result, Judge judge) {
  for (const LocalEnd& end : context.local_ports) {
    for (const auto& [key, finding] : result.standing) {
      const bool is_here = key.device == end.device.name && key.port == end.port.number;
      if (is_here && !end.port.is_ethernet() && !end.port.link_layer.empty()) result.end(key, EndReason::retired);
      if (is_here && !end.port.roce && end.carries_rdma_on_ethernet()) result.end(key, EndReason::disabled);
    }
    if (!end.port.roce || !end.carries_rdma_on_ethernet()) continue;
    result.skip = {.reason = "the driver has not reported enough"};
    judge(end, *end.port.roce);
  }
}

// A member that is down has a finding of its own, and its settings do not matter.
template <class Judge>
void for_each_roce_link(const CheckContext& context, CheckResult& result, Judge judge) {
  for_each_roce_port(context, result, [&](const LocalEnd& end, const host::Roce& roce) {
    for (const host::RoceLink& link : roce.links) {
      if (!end.port.has_down_member(link.netdev)) judge(end, link);
    }
  });
}

}  // namespace ibx::analysis::checks
