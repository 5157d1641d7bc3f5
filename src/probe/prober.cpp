#include "infiniband_exporter/probe/prober.h"

#include <algorithm>
#include <future>
#include <set>

#include "infiniband_exporter/base/pattern.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/model/host_counters.h"

namespace ibx::probe {
namespace {

constexpr Duration kLongestReading = 1s;
using Ticket = std::shared_ptr<std::shared_ptr<int>>;  // A probe and its lookup share one.

// A lookup cannot be cancelled, so one that is late is left behind, and keeps its ticket until it ends.
Result<std::vector<Address>> look_up_by(Time deadline, const HostPort& place, Ticket ticket) {
  if (auto numeric = Address::parse(place.host)) {
    numeric->port = place.port;
    return std::vector{*numeric};
  }
  std::packaged_task lookup(
      [place, ticket = std::move(ticket)] { return std::make_unique<Result<std::vector<Address>>>(place.look_up()); });
  auto result = lookup.get_future();
  std::thread(std::move(lookup)).detach();
  return result.wait_until(deadline) == std::future_status::ready ? *result.get()
                                                                  : fail("the lookup of {} took too long", place.host);
}

Result<Destination> destination_without_target(const ProbeRequest& asked) {
  Destination destination;
  if (!asked.source.empty()) {
    const auto source = Address::parse(std::string(trim(asked.source)));
    if (!source) return fail("the source {}", source.error().message);
    destination.source = *source;
  }
  if (!asked.tos.empty()) {
    const auto tos = parse_integer(trim(asked.tos));
    if (!tos || *tos > 255)
      return fail("the ToS \"{}\" is not a number from 0 to 255, which is four times the DSCP plus the ECN bits",
                  asked.tos);
    destination.tos = static_cast<std::uint8_t>(*tos);
  }
  return destination;
}

std::map<std::string, std::uint64_t> driver_counters_of(const host::Port& port) {
  using enum host::Meaning;
  std::map<std::string, std::uint64_t> counters;
  for (const auto& [name, meaning] :
       {std::pair("retransmissions", retransmissions), {"retransmissions", timeouts}, {"naks", sequence_errors}}) {
    if (const auto total = host::total_of(port, meaning)) counters[name] += *total;
  }
  for (const host::RoceLink& link : port.roce ? std::span(port.roce->links) : std::span<const host::RoceLink>()) {
    for (const auto& [key, value] : link.statistics) {
      if (key.statistic == host::Statistic::pause_frames)
        counters[key.direction == "rx" ? "pauses_received" : "pauses_sent"] += value;
    }
  }
  return counters;
}

// Without a connection the index is unknown, and an address may have a GID of each version of RoCE.
host::GidType gid_type_of(const host::Port& port, std::optional<unsigned> index, const std::string& source) {
  std::set<host::GidType> types;
  for (const host::Gid& gid : port.gids) {
    const bool has_address = !port.is_roce || Address::parse(gid.address).map(&Address::host) == source;
    if (index ? gid.index == *index : has_address) types.insert(gid.type);
  }
  return types.size() == 1 ? *types.begin() : host::GidType::unknown;
}

}  // namespace

Result<Outcome> Prober::probe(const ProbeRequest& asked, Time deadline) {
  deadline = std::min(deadline, Steady::now() + options_.timeout);
  const auto place = HostPort::parse(asked.target);
  if (!place) return fail("the target {}", place.error().message);
  if (place->host.empty()) return fail("name a target: a host, or its address on the RDMA network");
  auto destination = destination_without_target(asked);
  if (!destination) return fail(destination.error());
  std::unique_lock lock(mutex_);
  if (ticket_.use_count() > kMostAtOnce)
    return fail(Error::Cause::unavailable, "{} probes are running already", kMostAtOnce);
  const Ticket ticket = std::make_shared<std::shared_ptr<int>>(ticket_);
  lock.unlock();

  auto addresses = look_up_by(deadline - (deadline - Steady::now()) / 2, *place, ticket);
  if (!addresses)
    return Outcome{
        .target = asked.target,
        .failure = Failure{Stage::resolve, addresses.error().message, "Check the name, or give an address.", true}};
  const std::string first = addresses->front().host();
  std::erase_if(*addresses, [&](const Address& address) {
    return !options_.allowed.empty() && !is_within(options_.allowed, address);
  });
  if (addresses->empty()) return fail("the target {} is outside --probe.allow", first);
  std::erase_if(*addresses, [&](const Address& address) {
    return destination->source && destination->source->is_ipv4() != address.is_ipv4();
  });
  if (addresses->empty()) return fail("the source and the target are not of one IP version");
  if (destination->source) put_nearest_first(*addresses, *destination->source);

  // A name may also have an address on a network without RDMA.
  Outcome outcome;
  for (const Address& address : *addresses) {
    destination->target = address;
    outcome = probe_one(*destination, deadline);
    if (!outcome.failure || !outcome.device.empty() || deadline - Steady::now() < kLongestReading) break;
  }
  return outcome;
}

Outcome Prober::probe_one(const Destination& destination, Time deadline) {
  // A part of the time is kept for the counters, so that a probe that times out has them too.
  const Duration for_reading = std::min(kLongestReading, (deadline - Steady::now()) / 10);
  Outcome outcome{.target = destination.target.text()};
  std::optional<host::Port> before;
  const auto gid_index = exchange(destination, deadline - for_reading, outcome,
                                  [&] { before = read_port(outcome, Steady::now() + for_reading); });
  const auto after =
      outcome.device.empty() ? std::nullopt : read_port(outcome, std::min(deadline, Steady::now() + kLongestReading));
  if (before || after) outcome.gid_type = gid_type_of(after ? *after : *before, gid_index, outcome.source);
  if (!before || !after) return outcome;
  const auto latest = driver_counters_of(*after);
  for (const auto& [name, earlier] : driver_counters_of(*before)) {
    if (const auto later = latest.find(name); later != latest.end() && later->second >= earlier)
      outcome.counters[name] = later->second - earlier;
  }
  return outcome;
}

std::optional<host::Port> Prober::read_port(const Outcome& outcome, Time deadline) {
  std::unique_lock lock(mutex_);
  std::unique_ptr<host::Host>& reader = readers_[outcome.device];
  if (!reader) {
    const std::string only = pattern_for_only(outcome.device);
    reader = host::Host::create({.sysfs = sysfs_, .include = only}, system_clock()).value_or(nullptr);
  }
  if (!reader) return std::nullopt;
  lock.unlock();
  const auto reading = reader->start()(deadline);
  for (const auto& device : reading->devices) {
    for (const host::Port& port : device->ports) {
      if (port.number == outcome.port) return port;
    }
  }
  return std::nullopt;
}

}  // namespace ibx::probe
