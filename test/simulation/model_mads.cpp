// How the model's devices answer management packets.
#include <deque>

#include "infiniband_exporter/mad/attributes.h"
#include "simulation/model.h"

namespace ibx::simulation {
namespace {

using mad::MadClass;

constexpr std::uint16_t kNoSuchAttribute = 0x0c;
constexpr std::uint16_t kNoSuchRegister = 0x14;

void put(std::uint8_t* at, std::size_t bytes, std::uint64_t value) {
  for (std::size_t byte = 0; byte < bytes; ++byte)
    at[byte] = static_cast<std::uint8_t>(value >> (8 * (bytes - 1 - byte)));
}

// Every path has the service level 0. The manager keeps no other records.
std::uint16_t answer_for_path(std::uint16_t attribute, std::uint8_t* data) {
  constexpr std::size_t kLevelAt = 53;
  data[kLevelAt] = 0;
  return attribute == IB_SA_ATTR_PATHRECORD ? 0 : kNoSuchAttribute;
}

class ModelTransport final : public mad::Transport {
 public:
  ModelTransport(Model& model, Tamper tamper) : model_(model), tamper_(std::move(tamper)) {}

  // The kernel's notice of a timeout comes at once, so that no real time passes.
  Result<> send(const mad::MadAddress& to, const mad::Mad& request, Duration /*timeout*/) override {
    auto reply = model_.answer(to, request);
    if (tamper_) tamper_(request, reply);
    replies_.push_back(reply ? mad::Received{*reply, mad::kMadSize, 0}
                             : mad::Received{request, mad::kMadHeaderSize, ETIMEDOUT});
    return {};
  }

  Result<bool> receive(mad::Received& received, Duration /*wait*/) override {
    if (replies_.empty()) return false;
    received = replies_.front();
    replies_.pop_front();
    return true;
  }

 private:
  Model& model_;
  const Tamper tamper_;
  std::deque<mad::Received> replies_;
};

}  // namespace

mad::TransportFactory transports_to(Model& model, const Tamper& tamper) {
  return [&model, tamper](const LocalPort& /*port*/) -> Result<std::unique_ptr<mad::Transport>> {
    return std::make_unique<ModelTransport>(model, tamper);
  };
}

// Where a packet arrives that follows the tables, which may be out of date.
std::optional<Socket> Model::forward(NodeIndex from, Lid lid) const {
  Socket at{from, 1};
  for (std::size_t hops = 0; nodes[at.node].lid != lid; ++hops) {
    const Node& node = nodes[at.node];
    if (hops > kSwitches + 2 || (node.is_switch() ? !node.table.contains(lid) : hops > 0)) return std::nullopt;
    const Socket exit{at.node, node.is_switch() ? node.table.at(lid) : std::uint8_t{1}};
    const auto peer = peer_of(exit);
    if (!peer || !cable_at(exit)->is_active) return std::nullopt;
    at = *peer;
  }
  return at;
}

std::optional<Socket> Model::destination_of(const mad::MadAddress& to, const mad::Mad& request) const {
  if (static_cast<MadClass>(request[1]) != MadClass::directed_smp) {
    const auto at = forward(kOwnHost, to.lid);
    return at && forward(at->node, nodes[kOwnHost].lid) ? at : std::nullopt;
  }
  constexpr std::size_t kRouteAt = 129;
  std::optional<Socket> at = Socket{kOwnHost, 1};
  for (std::size_t hop = 0; hop < request[7] && at; ++hop)
    at = hop == 0 || nodes[at->node].is_switch() ? peer_of({at->node, request[kRouteAt + hop]}) : std::nullopt;
  return at;
}

std::optional<mad::Mad> Model::answer(const mad::MadAddress& to, const mad::Mad& request) {
  if (mads_until_manager_runs && (*mads_until_manager_runs)-- == 0) run_manager();
  const auto at = destination_of(to, request);
  const auto mad_class = static_cast<MadClass>(request[1]);
  if (!at || chance_() % 100 < loss_percent || (mad_class == MadClass::perf && nodes[at->node].ignores_perfmgt))
    return std::nullopt;
  mad::Mad reply = request;
  const auto attribute = static_cast<std::uint16_t>(request[16] << 8U | request[17]);
  if (nodes[at->node].ignores_port_info && attribute == IB_ATTR_PORT_INFO) return std::nullopt;
  const std::uint32_t modifier = request[22] << 8U | request[23];
  std::uint8_t* data = reply.data() + (mad::payload_of(reply) - reply.data());
  const std::uint16_t status = mad_class == MadClass::perf     ? answer_perfmgt(at->node, attribute, data)
                               : mad_class == MadClass::vendor ? answer_vendor(at->node, modifier, data)
                               : mad_class == MadClass::sa     ? answer_for_path(attribute, data)
                                                               : answer_smp(*at, attribute, modifier, data);
  reply[3] = 0x81;
  put(&reply[4], 2, status | (mad_class == MadClass::directed_smp ? 0x8000U : 0U));
  return reply;
}

// libibmad's setters work bit by bit, which would take most of the simulation's time. So the fields go by offset.
Model::Attribute Model::port_info(Socket socket) const {
  constexpr unsigned kOneLane = 1;
  constexpr unsigned kFourLanes = 2;
  constexpr unsigned kQdr = 4;
  constexpr unsigned kHdr = 4;  // Among the extended speeds.
  const Node& node = nodes[socket.node];
  const Cable* cable = cable_at(socket);
  const auto peer = peer_of(socket);
  const unsigned own_speeds = node.is_old_model ? 0 : kHdr;
  Attribute info{};
  put(&info[16], 2, node.lid);
  put(&info[18], 2, nodes[nodes[kStandbyHost].manager == SmState::master ? kStandbyHost : kOwnHost].lid);
  put(&info[20], 4, 1U << 14U | (node.manager ? 2U : 0U));
  info[29] = info[30] = kOneLane | kFourLanes;
  info[31] = peer && cable->is_narrow ? kOneLane : kFourLanes;
  info[32] = kQdr << 4U | (!peer ? 1U : cable->is_active ? 4U : 2U);
  info[33] = (peer ? 5U : 2U) << 4U;
  info[35] = kQdr << 4U | kQdr;
  info[62] = (peer && nodes[peer->node].is_old_model ? 0 : own_speeds) << 4U | own_speeds;
  info[63] = own_speeds;
  return info;
}

std::uint16_t Model::answer_smp(Socket at, std::uint16_t attribute, std::uint32_t modifier, std::uint8_t* data) const {
  constexpr unsigned kLidsInABlock = 64;
  const Node& node = nodes[at.node];
  switch (attribute) {
    case IB_ATTR_NODE_INFO:
      data[2] = node.is_switch() ? IB_NODE_SWITCH : IB_NODE_CA;
      data[3] = node.ports;
      put(data + 12, 8, node.guid);
      put(data + 20, 8, node.guid);
      put(data + 28, 2, 32);  // PartitionCap
      data[36] = at.port;
      return 0;
    case IB_ATTR_PKEY_TBL:
      put(data, 2, node.p_key);
      return 0;
    case IB_ATTR_NODE_DESC:
      std::ranges::copy(node.name, data);
      return 0;
    case IB_ATTR_PORT_INFO:
      std::ranges::copy(port_info({at.node, static_cast<std::uint8_t>(node.is_switch() ? modifier : 1)}), data);
      return 0;
    case IB_ATTR_SWITCH_INFO:
      put(data + 6, 2, table_top.value_or(last_lid_));
      return 0;
    case IB_ATTR_LINEARFORWTBL:
      std::fill_n(data, kLidsInABlock, 255);
      for (const auto& [lid, port] : node.table) {
        if (lid / kLidsInABlock == modifier) data[lid % kLidsInABlock] = port;
      }
      if (node.lid / kLidsInABlock == modifier) data[node.lid % kLidsInABlock] = 0;
      return 0;
    case IB_ATTR_SMINFO:
      put(data, 8, node.guid);
      data[20] = static_cast<std::uint8_t>(node.manager.value_or(SmState::inactive));
      return node.manager ? 0 : kNoSuchAttribute;
    default:
      return kNoSuchAttribute;
  }
}

std::uint16_t Model::answer_perfmgt(NodeIndex node, std::uint16_t attribute, std::uint8_t* data) {
  if (attribute == CLASS_PORT_INFO) {
    mad_set_field(data, 0, IB_CPI_CAPMASK_F, 0x1200);  // 64-bit counters of traffic, and PortXmitWait.
    mad_set_field(data, 0, IB_CPI_CAPMASK2_F, 2);      // 64-bit counters of errors.
    return 0;
  }
  const PortCounters& counters = nodes[node].counters[data[1]];
  if (attribute == IB_GSI_PORT_COUNTERS) {
    put(data + kCounters[counter_id("port_symbol_error_total")].offset / 8, 2, counters.is_stuck ? 0xffff : 0);
    return 0;
  }
  if (attribute != IB_GSI_PORT_COUNTERS_EXT) return kNoSuchAttribute;
  put(data + kCounters[kTransmitDiscards].wide_offset / 8, 8, counters.discards);
  put(data + kCounters[counter_id("port_symbol_error_total")].wide_offset / 8, 8, counters.errors);
  put(data + kCounters[kLinkDowned].wide_offset / 8, 8, counters.downs);
  return 0;
}

std::uint16_t Model::answer_vendor(NodeIndex node, std::uint32_t register_id, std::uint8_t* data) const {
  constexpr std::uint32_t kGeneralInfo = 0;
  constexpr std::uint32_t kPpcnt = 0x5008;
  constexpr std::uint32_t kPddr = 0x5031;
  constexpr std::uint32_t kMtmp = 0x900a;
  constexpr unsigned kEighthsInADegree = 8;
  switch (register_id) {
    case kGeneralInfo:
      put(data + 128, 4, 1U << 20U);
      return 0;
    case kPpcnt:
      return answer_for_bits({node, data[5]}, data);
    case kPddr:
      return answer_for_module({node, data[5]}, data);
    case kMtmp:
      put(data + 10, 2, std::uint64_t{nodes[node].is_hot ? 110U : 55U} * kEighthsInADegree);
      return 0;
    default:
      return kNoSuchRegister;
  }
}

// Group 0x16 of PPCNT. The other groups are all 0.
std::uint16_t Model::answer_for_bits(Socket socket, std::uint8_t* data) const {
  constexpr std::uint64_t kBitsInAMillisecond = 200'000'000;
  const Cable* cable = cable_at(socket);
  if (cable == nullptr || (data[7] & 0x3fU) != 0x16) return 0;
  std::uint8_t* page = data + 12;
  put(page, 8, age / 1ms);
  put(page + 8, 8, age / 1ms * kBitsInAMillisecond);
  if (cable->ends[cable->bad_end] != socket) return 0;
  put(page + 0x10, 8, cable->garbles_registers ? UINT64_MAX : cable->lost_bits);
  return 0;
}

// The module's page of PDDR.
std::uint16_t Model::answer_for_module(Socket socket, std::uint8_t* data) const {
  const bool is_in_microwatts = (data[8] & 0x20U) != 0;
  const Cable* cable = cable_at(socket);
  const bool is_plugged = cable != nullptr && cable->is_plugged;
  std::uint8_t* page = data + 12;
  page[4] = static_cast<unsigned>(is_plugged ? PortModule::Type::optical : PortModule::Type::unplugged) << 4U;
  if (!is_plugged) return 0;
  std::ranges::copy(fmt::format("SN{}", cable->serial), page + 0x3c);
  const unsigned microwatts = !is_up(*cable)                          ? 0
                              : cable->ends[cable->bad_end] != socket ? 900
                              : cable->is_dim                         ? 20
                                                                      : static_cast<unsigned>(cable->microwatts);
  for (std::size_t lane = 0; lane < 4; ++lane) put(page + 0x50 + 2 * lane, 2, microwatts);
  put(page + 0x88, 2, is_in_microwatts ? 3000 : 5);
  put(page + 0x8a, 2, is_in_microwatts ? 50 : 0);
  return 0;
}

}  // namespace ibx::simulation
