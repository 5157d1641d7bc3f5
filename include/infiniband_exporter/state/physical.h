#pragma once

#include "infiniband_exporter/base/numbered.h"
#include "infiniband_exporter/model/physical.h"
#include "infiniband_exporter/state/light_trend.h"

// What the store keeps of a device's access registers.
namespace ibx::state {

// A reason is read just before the store learns of the link-down. One that is older is of an earlier link-down.
inline constexpr Duration kDownReasonSlack = 2s;

struct PhyRecord : PortPhy {
  // Enough to tell a ratio of 1e-12: ten errors, or the bits in which that many would be expected.
  static constexpr std::uint64_t kEnoughErrors = 10;
  static constexpr std::uint64_t kEnoughBits = 10'000'000'000'000;

  // Three errors in as many bits are a ratio of 1e-14, the lowest limit. At 400G they take twelve minutes.
  static constexpr std::uint64_t kSummedBits = 300'000'000'000'000;
  static constexpr std::size_t kMostBursts = 6;

  // The errors of one stretch, by the port's count of received bits.
  struct Burst {
    std::uint64_t from_bits = 0;
    std::uint64_t to_bits = 0;
    std::uint64_t symbol_errors = 0;
    std::uint64_t effective_errors = 0;
  };

  bool is_current = false;  // The latest attempt in this process read it.
  BitCounts baseline{};
  std::optional<BitCounts> rise{};  // Over the latest stretch that was long enough to tell.
  std::vector<Burst> bursts{};      // The stretches with errors within the last kSummedBits, oldest first.
};

struct ModuleRecord : PortModule {
  bool is_current = false;
  std::string last_serial_number{};  // It outlasts an empty cage.
  LightTrend light{};
};

struct PhysicalRecord {
  // Returns the ports that have another cable than before.
  std::vector<std::uint8_t> take(RegisterReading reading);
  void take_identity(const SwitchHardware& hardware);
  void start_afresh(unsigned port);
  void forget_light(unsigned port);
  void take_down_reasons(const std::vector<DownReason>& read);

  const RegisterStatus& status(RegisterSet set) const { return statuses[static_cast<std::size_t>(set)]; }
  const PhyRecord* find_phy(unsigned port) const { return find_numbered(phy, port); }
  const ModuleRecord* find_module(unsigned port) const { return find_numbered(modules, port); }

  Guid guid = 0;
  std::vector<PhyRecord> phy{};  // By number, as are the modules.
  std::vector<ModuleRecord> modules{};
  std::vector<DownReason> down_reasons{};
  std::array<RegisterStatus, kRegisterSets.size()> statuses{};  // Of the latest attempt at the whole device.
  std::uint64_t revision = 0;                                   // Rises when a serial number changes.
  std::string firmware{};
  std::string serial_number{};  // The device's own.
};

}  // namespace ibx::state
