#pragma once

#include <deque>
#include <map>
#include <set>

#include "infiniband_exporter/fabric/native_poller.h"

namespace ibx::test {

// `switches` switches in a row, the first on the local HCA, with their other ports linked in pairs.
// Switch n has LID n + 2 and GUID 0x100 + n, and is device n + 1.
fabric::Topology switch_chain(unsigned switches, unsigned ports);

struct FakeDevice {
  fabric::Guid guid = 0;
  std::uint16_t capabilities = 0x5300;
  std::uint32_t capabilities2 = 0x2;
  std::uint16_t fec_mode = 0;
  bool silent = false;
  unsigned busy_replies = 0;
  unsigned lost_requests = 0;
  std::optional<fabric::MadAddress> redirect{};
  std::set<std::uint16_t> unsupported{};
};

// Devices behind the transport seam, for what ibsim cannot do. In every counter attribute, each byte after the
// selectors holds the attribute's id. Timeouts come back as the kernel's do, with the header alone.
struct FakeFabric {
  struct Sent {
    fabric::MadAddress to;
    fabric::Mad mad;

    std::uint16_t attribute() const { return static_cast<std::uint16_t>(mad[16] << 8U | mad[17]); }
  };

  explicit FakeFabric(const fabric::Topology& topology);

  // The transports refer to this object.
  fabric::TransportFactory transports();
  std::size_t count(std::uint16_t attribute) const;

  std::map<fabric::Lid, FakeDevice> devices;
  bool records = true;
  bool timeouts_never_return = false;
  bool sending_fails = false;
  std::function<void(fabric::Received&)> tamper;
  std::vector<Sent> sent;
  unsigned opened = 0;
};

// Keeps what a poller publishes.
struct Recorder final : fabric::SweepSink {
  void publish(fabric::LocalPortReading /*local*/) override {}
  void publish(fabric::DeviceIndex device, fabric::DeviceReading reading) override {
    devices[device] = std::move(reading);
  }
  void publish(fabric::SubnetManagers /*subnet_managers*/) override {}
  bool cancelled() const override { return false; }

  std::map<fabric::DeviceIndex, fabric::DeviceReading> devices;
};

}  // namespace ibx::test
