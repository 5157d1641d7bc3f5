#include "rig/fake_fabric.h"

#include <algorithm>
#include <cerrno>
#include <thread>

namespace ibx::test {
namespace {

using mad::Mad;
using mad::MadAddress;
using mad::MadClass;

constexpr std::uint16_t kBusy = 0x1;
constexpr std::uint16_t kRedirect = 0x2;
constexpr std::uint16_t kUnsupported = 0xc;

class FakeTransport final : public mad::Transport {
 public:
  explicit FakeTransport(FakeFabric& fabric) : fabric_(fabric) {}

  Result<> send(const MadAddress& to, const Mad& mad, Duration /*timeout*/) override {
    if (fabric_.sending_fails) return fail("the device is gone");
    const FakeFabric::Sent request{to, mad};
    if (fabric_.records) fabric_.sent.push_back(request);
    const bool directed = mad[1] == static_cast<std::uint8_t>(MadClass::directed_smp);
    const Lid lid = directed ? mad[7] + 1 : to.lid;  // In a chain, the hop count tells the device.
    const auto device = fabric_.devices.find(lid);
    if (device != fabric_.devices.end() && answers(device->second)) {
      replies_.push_back({reply(request, lid, device->second), mad::kMadSize, 0});
    } else if (!fabric_.timeouts_never_return) {
      mad::Received& notice = replies_.emplace_back(mad::Received{{}, mad::kMadHeaderSize, ETIMEDOUT});
      std::copy_n(mad.begin(), mad::kMadHeaderSize, notice.mad.begin());
    }
    return {};
  }

  Result<bool> receive(mad::Received& received, Duration wait) override {
    if (replies_.empty()) {
      if (fabric_.records) std::this_thread::sleep_for(wait);
      return false;
    }
    received = replies_.front();
    replies_.pop_front();
    std::fill_n(received.mad.begin() + 8, 4, 0xee);  // The kernel owns the upper half of the id.
    if (fabric_.tamper) fabric_.tamper(received);
    return true;
  }

 private:
  static bool answers(FakeDevice& device) {
    if (device.lost_requests == 0) return !device.silent;
    --device.lost_requests;
    return false;
  }

  static Mad reply(const FakeFabric::Sent& request, Lid lid, FakeDevice& device) {
    Mad mad = request.mad;
    mad[3] = 0x81;
    std::uint8_t* data = mad.data() + IB_SMP_DATA_OFFS;
    if (mad[1] == static_cast<std::uint8_t>(MadClass::perf)) {
      mad[5] = static_cast<std::uint8_t>(answer_perf(request, device, data));
    } else if (request.attribute() == IB_ATTR_NODE_INFO) {
      mad_set_field64(data, 0, IB_NODE_PORT_GUID_F, device.guid);
    } else if (request.attribute() == IB_ATTR_PORT_INFO_EXT) {
      mad_set_field(data, 0, IB_PORT_EXT_CAPMASK_F, 1);
      mad_set_field(data, 0, IB_PORT_EXT_FEC_MODE_ACTIVE_F, device.fec_mode);
    } else {
      mad_set_field(data, 0, IB_PORT_LID_F, lid);
      mad_set_field(data, 0, IB_PORT_STATE_F, 4);
      mad_set_field(data, 0, IB_PORT_PHYS_STATE_F, 5);
    }
    if (mad[1] == static_cast<std::uint8_t>(MadClass::directed_smp)) mad[4] = 0x80;
    return mad;
  }

  static std::uint16_t answer_perf(const FakeFabric::Sent& request, FakeDevice& device, std::uint8_t* data) {
    if (device.busy_replies > 0) {
      --device.busy_replies;
      return kBusy;
    }
    if (device.redirect) {
      mad_set_field(data, 0, IB_CPI_REDIRECT_LID_F, device.redirect->lid);
      mad_set_field(data, 0, IB_CPI_REDIRECT_QP_F, device.redirect->qp);
      mad_set_field(data, 0, IB_CPI_REDIRECT_QKEY_F, device.redirect->q_key);
      return kRedirect;
    }
    if (device.unsupported.contains(request.attribute())) return kUnsupported;
    if (request.attribute() == CLASS_PORT_INFO) {
      mad_set_field(data, 0, IB_CPI_CAPMASK_F, device.capabilities);
      mad_set_field(data, 0, IB_CPI_CAPMASK2_F, device.capabilities2);
    } else {
      std::fill_n(data + 4, IB_PC_DATA_SZ - 4, static_cast<std::uint8_t>(request.attribute()));
      if (device.symbol_errors && request.attribute() == IB_GSI_PORT_COUNTERS && data[1] == 1) {
        mad_set_field(data, 0, IB_PC_ERR_SYM_F, *device.symbol_errors);
      }
    }
    return 0;
  }

  FakeFabric& fabric_;
  std::deque<mad::Received> replies_;
};

}  // namespace

Topology switch_chain(unsigned switches, unsigned ports) {
  const auto port = [](unsigned number, DeviceIndex peer, unsigned peer_port) {
    return Port{.number = static_cast<std::uint8_t>(number),
                .state = PortState::active,
                .rate = {4, Speed::ndr},
                .peer_port = static_cast<std::uint8_t>(peer_port),
                .peer = peer};
  };
  Topology topology;
  topology.local_port = {"fake0", "fake0", 1, 1};
  topology.local_device = 0;
  Device& host = topology.devices.emplace_back(Device{{NodeType::hca, 1, 1, "host", "host"}, 1});
  host.ports = {port(1, 1, 1)};
  for (unsigned index = 1; index <= switches; ++index) {
    const std::string name = fmt::format("switch{}", index - 1);
    Device device{{NodeType::sw, 0xff + index, 0xff + index, name, name}, static_cast<Lid>(index + 1)};
    device.has_extended_port_info = true;
    device.ports.push_back(port(1, index - 1, index == 1 ? 1 : 2));
    device.ports.push_back(index < switches ? port(2, index + 1, 1) : Port{2, PortState::down});
    for (unsigned number = 3; number <= ports; ++number)
      device.ports.push_back(port(number, index, ((number - 1) ^ 1U) + 1));
    topology.devices.push_back(std::move(device));
  }
  topology.finish();
  return topology;
}

FakeFabric::FakeFabric(const Topology& topology) {
  for (const Device& device : topology.devices) devices[device.lid].guid = device.guid;
}

mad::TransportFactory FakeFabric::transports() {
  return [this](const LocalPort& /*port*/) -> Result<std::unique_ptr<mad::Transport>> {
    ++opened;
    return std::make_unique<FakeTransport>(*this);
  };
}

std::unique_ptr<sources::NativePoller> FakeFabric::poller(const BackendOptions& options) {
  return std::make_unique<sources::NativePoller>(
      std::make_shared<mad::Service>(transports(), sources::limits_for(options)), options.device_timeout);
}

std::size_t FakeFabric::count(std::uint16_t attribute) const {
  return std::ranges::count_if(sent, [&](const Sent& request) {
    return request.mad[1] == static_cast<std::uint8_t>(MadClass::perf) && request.attribute() == attribute;
  });
}

}  // namespace ibx::test
