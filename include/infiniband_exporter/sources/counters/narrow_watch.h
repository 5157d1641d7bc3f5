#pragma once

#include <bitset>

#include "infiniband_exporter/model/reading.h"

namespace ibx::sources {

// Decides at which ports of a switch the narrow error counters are read besides the 64-bit ones, since real devices can
// count in the former alone. Reading both everywhere would double a sweep.
//
// One request gives the sums of the narrow counters over all ports. As long as those sums move exactly as the counters
// that were read, no port can have counted something unseen.
class NarrowWatch {
 public:
  using Ports = std::bitset<256>;

  // Where a narrow counter has been ahead of the wide one, or could not be compared with it. These are read in every
  // sweep.
  const Ports& distrusted() const { return distrusted_; }

  // The further ports to read in this sweep. `narrow` parallels `wide`, and has the counters of the distrusted ports.
  // `sums` has no counters if the switch did not give them.
  Ports choose(const PortReading& sums, const std::vector<PortReading>& wide, const std::vector<PortReading>& narrow);
  // Call it with the same lists, once those have been read too.
  void learn(const PortReading& sums, const std::vector<PortReading>& wide, const std::vector<PortReading>& narrow,
             const Ports& asked);

 private:
  std::vector<std::uint64_t> remainders_of(const PortReading& sums, const std::vector<PortReading>& wide,
                                           const std::vector<PortReading>& narrow) const;

  Ports distrusted_;
  // By CounterId: what the sums have beyond the counters that were read. Ports without a link make that, and resets.
  std::vector<std::uint64_t> remainders_;
  std::size_t turn_ = 0;
};

}  // namespace ibx::sources
