#include "infiniband_exporter/model/host.h"

namespace ibx::host {

std::optional<double> Bond::bytes_per_second() const {
  double sum = 0;
  for (const BondMember& member : members) {
    if (member.active == false) continue;
    if (!member.active || !member.bytes_per_second) return std::nullopt;
    sum += *member.bytes_per_second;
  }
  return sum;
}

}  // namespace ibx::host
