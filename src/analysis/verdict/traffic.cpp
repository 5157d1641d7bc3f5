#include "infiniband_exporter/analysis/verdict/traffic.h"

#include "infiniband_exporter/analysis/layout/audit.h"
#include "infiniband_exporter/analysis/verdict/answers.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/hostlist.h"

namespace ibx::analysis {
namespace {

using Rail = answers::Traffic::Rail;

// For one port, both ways together. Management and keep-alives stay far below it.
constexpr double kNextToNothing = 100e3;

void add_to(std::optional<double>& sum, std::optional<double> part) {
  sum = sum && part ? std::optional(*sum + *part) : std::nullopt;
}

state::Traffic traffic_at(const state::World& world, DeviceIndex index, const Port& port) {
  const auto record_of = [&](DeviceIndex device, std::uint8_t number) {
    const bool has_answered = world.devices[device] && world.devices[device]->contact == Contact::answered;
    return has_answered ? world.find_port(device, number) : nullptr;
  };
  if (const state::PortRecord* far = record_of(port.peer, port.peer_port))
    return {far->received_bytes_per_second(), far->sent_bytes_per_second()};
  const state::PortRecord* own = record_of(index, port.number);
  return own != nullptr ? state::Traffic{own->sent_bytes_per_second(), own->received_bytes_per_second()}
                        : state::Traffic();
}

struct AdapterTraffic {
  std::string rail;
  state::Traffic traffic;
};

// By the adapter's GUID and the port's number.
using PortTraffic = std::map<std::pair<Guid, unsigned>, AdapterTraffic>;

void add_fabric_ports(const state::World& world, Guid guid, PortTraffic& ports) {
  const auto index = world.fabric_is_current() ? world.topology->find(guid) : std::nullopt;
  if (!index || !world.topology->devices[*index].is_host()) return;
  const Device& adapter = world.topology->devices[*index];
  for (const Port& port : adapter.ports) {
    if (port.has_peer() && !world.is_down(*index, port))
      ports[{guid, port.number}] = {std::string(rail_of(adapter)), traffic_at(world, *index, port)};
  }
}

void add_member_ports(const state::Member& member, PortTraffic& ports) {
  for (const state::MemberPort& port : member.report->ports) {
    if (!port.is_up) continue;
    const auto of_adapter = ports.lower_bound({port.place.guid, 0});
    const bool is_counted = port.is_on_fabric() && of_adapter != ports.end() &&
                            of_adapter->first.first == port.place.guid && of_adapter->second.traffic.transmit;
    if (is_counted) continue;
    const state::Traffic traffic = member.is_answering() ? port.traffic : state::Traffic();
    ports[{port.place.guid, port.place.port.value_or(0)}] = {port.place.device, traffic};
  }
}

void mark_slow_rails(std::vector<Rail>& rails) {
  const auto rate_of = [](const Rail& rail) {
    std::optional<double> both = rail.transmit_bytes_per_second;
    add_to(both, rail.receive_bytes_per_second);
    return both ? std::optional(*both / rail.ports) : std::nullopt;
  };
  std::vector<double> rates;
  for (const Rail& rail : rails) {
    if (const auto rate = rate_of(rail)) rates.push_back(*rate);
  }
  std::ranges::sort(rates);
  const double usual = rates.empty() ? 0 : rates[rates.size() / 2];
  for (Rail& rail : rails) {
    const double rate = rate_of(rail).value_or(usual);
    if (usual >= 10 * kNextToNothing && rate < usual / 2) rail.remark = rate < usual / 20 ? "idle" : "lagging";
  }
}

}  // namespace

answers::Traffic traffic_of(const state::World& world, const std::vector<Guid>& adapters) {
  PortTraffic ports;
  std::set<const state::Member*> members;
  for (const Guid guid : adapters) {
    add_fabric_ports(world, guid, ports);
    if (const state::Member* member = world.cluster ? world.cluster->member_at(guid) : nullptr) members.insert(member);
  }
  for (const state::Member* member : members) add_member_ports(*member, ports);
  if (ports.empty()) return {};

  std::map<std::string, Rail, decltype(&is_naturally_before)> rails(is_naturally_before);
  answers::Traffic all{0.0, 0.0};
  for (const auto& [id, port] : ports) {
    Rail& rail = rails.try_emplace(port.rail, Rail{port.rail, 0, 0.0, 0.0}).first->second;
    ++rail.ports;
    for (auto* sum : {&rail.transmit_bytes_per_second, &all.transmit_bytes_per_second})
      add_to(*sum, port.traffic.transmit);
    for (auto* sum : {&rail.receive_bytes_per_second, &all.receive_bytes_per_second})
      add_to(*sum, port.traffic.receive);
  }
  for (const auto& [name, rail] : rails) all.rails.push_back(rail);
  mark_slow_rails(all.rails);
  return all;
}

void check_for_idle_job(const state::World& world, const Options& options, const Job& job,
                        const answers::Traffic& traffic, answers::Verdict& verdict) {
  if (options.ignored.contains(kIdleJob)) return;
  std::optional<double> both = traffic.transmit_bytes_per_second;
  add_to(both, traffic.receive_bytes_per_second);
  const std::size_t count = formats::expand_hostlist(job.nodes).value_or(std::vector<std::string>()).size();
  double ports = 0;
  for (const Rail& rail : traffic.rails) ports += rail.ports;
  if (count < 2 || !both || *both >= kNextToNothing * ports) return;
  answers::Finding finding = finding_of_no_place(
      kIdleJob, Severity::info, world.wall_time,
      fmt::format("job {} moves next to nothing over RDMA on its {} nodes; it may hang, or have fallen back to TCP",
                  job.id, count));
  finding.jobs.reset();
  verdict.findings.push_back(std::move(finding));
}

}  // namespace ibx::analysis
