#include "rig/fake_fabric.h"

#include <algorithm>
#include <cerrno>
#include <thread>

namespace ibx::test {
namespace {

using fabric::Lid;
using fabric::Mad;
using fabric::MadAddress;
using fabric::MadClass;

constexpr std::uint16_t kBusy = 0x1;
constexpr std::uint16_t kRedirect = 0x2;
constexpr std::uint16_t kUnsupported = 0xc;

class FakeTransport final : public fabric::MadTransport {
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
      replies_.push_back({reply(request, lid, device->second), fabric::kMadSize, 0});
    } else if (!fabric_.timeouts_never_return) {
      fabric::Received& notice = replies_.emplace_back(fabric::Received{{}, fabric::kMadHeaderSize, ETIMEDOUT});
      std::copy_n(mad.begin(), fabric::kMadHeaderSize, notice.mad.begin());
    }
    return {};
  }

  Result<bool> receive(fabric::Received& received, Duration wait) override {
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
    }
    return 0;
  }

  FakeFabric& fabric_;
  std::deque<fabric::Received> replies_;
};

}  // namespace

fabric::Topology switch_chain(unsigned switches, unsigned ports) {
  const auto port = [](unsigned number, fabric::DeviceIndex peer, unsigned peer_port) {
    return fabric::Port{.number = static_cast<std::uint8_t>(number),
                        .state = fabric::PortState::active,
                        .rate = {4, fabric::Speed::ndr},
                        .peer_port = static_cast<std::uint8_t>(peer_port),
                        .peer = peer};
  };
  fabric::Topology topology;
  topology.local_port = {"fake0", "fake0", 1, 1};
  topology.local_device = 0;
  fabric::Device& host =
      topology.devices.emplace_back(fabric::Device{{fabric::NodeType::hca, 1, 1, "host", "host"}, 1});
  host.ports = {port(1, 1, 1)};
  for (unsigned index = 1; index <= switches; ++index) {
    const std::string name = fmt::format("switch{}", index - 1);
    fabric::Device device{{fabric::NodeType::sw, 0xff + index, 0xff + index, name, name}, static_cast<Lid>(index + 1)};
    device.has_extended_port_info = true;
    device.ports.push_back(port(1, index - 1, index == 1 ? 1 : 2));
    device.ports.push_back(index < switches ? port(2, index + 1, 1) : fabric::Port{2, fabric::PortState::down});
    for (unsigned number = 3; number <= ports; ++number)
      device.ports.push_back(port(number, index, ((number - 1) ^ 1U) + 1));
    topology.devices.push_back(std::move(device));
  }
  topology.finish();
  return topology;
}

FakeFabric::FakeFabric(const fabric::Topology& topology) {
  for (const fabric::Device& device : topology.devices) devices[device.lid].guid = device.guid;
}

fabric::TransportFactory FakeFabric::transports() {
  return [this](const fabric::LocalPort& /*port*/) -> Result<std::unique_ptr<fabric::MadTransport>> {
    ++opened;
    return std::make_unique<FakeTransport>(*this);
  };
}

std::size_t FakeFabric::count(std::uint16_t attribute) const {
  return std::ranges::count_if(sent, [&](const Sent& request) {
    return request.mad[1] == static_cast<std::uint8_t>(MadClass::perf) && request.attribute() == attribute;
  });
}

}  // namespace ibx::test
