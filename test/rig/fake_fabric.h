#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <set>

#include "infiniband_exporter/sources/counters/native_poller.h"

namespace ibx::test {

// `switches` switches in a row, the first on the local HCA, with their other ports linked in pairs.
// Switch n has LID n + 2 and GUID 0x100 + n, and is device n + 1.
Topology switch_chain(unsigned switches, unsigned ports);

struct FakeDevice {
  Guid guid = 0;
  std::uint16_t capabilities = 0x5300;
  std::uint32_t capabilities2 = 0x2;
  std::uint16_t fec_mode = 0;
  std::optional<std::uint16_t> symbol_errors{};  // Of port 1, in PortCounters.
  bool silent = false;
  unsigned busy_replies = 0;
  unsigned lost_requests = 0;
  std::optional<mad::MadAddress> redirect{};
  std::set<std::uint16_t> unsupported{};
};

// Devices behind the transport seam, for what ibsim cannot do. In every counter attribute, each byte after the
// selectors holds the attribute's id. Timeouts come back as the kernel's do, with the header alone.
struct FakeFabric {
  struct Sent {
    mad::MadAddress to;
    mad::Mad mad;

    std::uint16_t attribute() const { return static_cast<std::uint16_t>(mad[16] << 8U | mad[17]); }
  };

  explicit FakeFabric(const Topology& topology);

  // The transports refer to this object.
  mad::TransportFactory transports();
  std::unique_ptr<sources::NativePoller> poller(const BackendOptions& options = {});
  std::size_t count(std::uint16_t attribute) const;

  std::map<Lid, FakeDevice> devices;
  bool records = true;
  bool timeouts_never_return = false;
  bool sending_fails = false;
  std::function<void(mad::Received&)> tamper;
  std::vector<Sent> sent;
  unsigned opened = 0;
};

// Stands still until it is moved.
class FakeClock final : public Clock {
 public:
  Time now() const override { return Time(1000h + Duration(ticks_++)); }  // No two readings have the same time.
  Duration unix_offset() const override { return 490'000h; }
  void advance(Duration duration) { ticks_ += duration.count(); }

 private:
  mutable std::atomic<Duration::rep> ticks_ = 0;
};

// Keeps what a poller publishes.
struct Recorder final : sources::SweepSink {
  void publish(LocalPortReading /*local*/) override {}
  void publish(DeviceIndex device, DeviceReading reading) override { devices[device] = std::move(reading); }
  void publish(SubnetManagers /*subnet_managers*/) override {}
  bool cancelled() const override { return false; }

  std::map<DeviceIndex, DeviceReading> devices;
};

}  // namespace ibx::test
