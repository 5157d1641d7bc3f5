#pragma once

#include <bitset>
#include <map>

#include "infiniband_exporter/mad/channel.h"
#include "infiniband_exporter/mad/registers.h"

namespace ibx::sources {

// What a device has taught us of its registers, so that it is not asked again.
struct RegisterTraits {
  using Queries = std::bitset<mad::kQueryCount>;

  struct OfPort {
    Queries refused{};
    std::optional<std::vector<std::uint8_t>> fec_bins{};
    std::optional<mad::ModuleLanes> lanes{};
  };

  std::optional<mad::Chip> chip{};
  Time learnt_at{};
  bool has_answered = false;
  Queries refused{};
  Queries answered{};
  mad::Numbering numbering = mad::Numbering::infiniband;
  std::optional<std::map<unsigned, unsigned>> local_ports{};  // By InfiniBand number.
  std::optional<bool> has_microwatts{};
  std::map<unsigned, OfPort> ports{};
};

struct RegisterJob {
  DeviceIndex device = 0;
  std::optional<RegisterSet> set{};        // None: only why links went down.
  std::vector<std::uint8_t> only_ports{};  // Empty: all that have a link.
  std::vector<std::uint8_t> ports_gone_down{};
  std::uint64_t key = 0;
};

// Sends one request at a time, and stops at the first that gets no answer. Nothing is returned or learnt unless the
// LID then still belongs to the device. The reading has no time yet.
mad::Task<RegisterReading> read_registers(mad::Channel& channel, const Topology& topology, const RegisterJob& job,
                                          RegisterTraits& traits);

}  // namespace ibx::sources
