#include "infiniband_exporter/sources/registers/surveyor.h"

#include <algorithm>

namespace ibx::sources {
namespace {

constexpr int kMomentsInAnInterval = 60;  // Each costs one update of the store.
constexpr std::size_t kJobsInABatch = 256;
constexpr unsigned kDevicesAtOnce = 16;
constexpr std::size_t kMostDownReasons = 64;
constexpr Duration kTimeForDownReasons = 250ms;
constexpr Duration kLongestBackOff = 1h;

std::vector<std::uint8_t> ports_of(Guid guid, const std::set<PortId>& ports) {
  std::vector<std::uint8_t> numbers;
  for (auto port = ports.lower_bound({guid, 0}); port != ports.end() && port->first == guid; ++port)
    numbers.push_back(port->second);
  return numbers;
}

mad::Task<> sample_registers(mad::Channel& channel, const Device& device, DeviceIndex index, std::uint64_t key,
                             std::vector<RawReply>& replies) {
  const unsigned port = std::ranges::find_if(device.ports, &Port::has_peer)->number;
  for (std::size_t entry = 0; entry < mad::kQueryCount; ++entry) {
    const auto query = static_cast<mad::Query>(entry);
    const mad::Request request = mad::register_request(query, device.lid, key, port);
    const mad::Reply reply = co_await channel.ask(request);
    RawReply& raw = replies.emplace_back(RawReply{index, std::string(to_string(query)), port, reply.outcome});
    if (reply.timed_out() || (!reply.ok() && query == mad::Query::general_info)) co_return;
    if (!reply.ok()) continue;
    const mad::Register contents(query, reply.data);
    raw.bytes.assign(contents.bytes().begin(), contents.bytes().end());
    for (const auto& [at, length] : mad::serial_numbers_in(query))
      raw.private_parts.push_back({RawReply::Private::Kind::text, at, length});
  }
}

}  // namespace

bool Surveyor::covers(Survey survey, const Device& device) const {
  if (options_.spares_managers && device.runs_subnet_manager && !device.is_switch()) return false;
  return options_.agenda.covers(survey, device) && shard_.owns(device) && is_unicast(device.lid);
}

void Surveyor::hurry(PortId port) {
  const std::scoped_lock lock(mutex_);
  hurried_.insert(port);
}

std::vector<RegisterJob> Surveyor::plan_jobs(const Topology& topology, const Departures& departures) {
  std::set<PortId> hurried;
  {
    const std::scoped_lock lock(mutex_);
    hurried.swap(hurried_);
  }
  std::erase_if(turns_, [&](const auto& entry) { return !topology.find(entry.first); });
  const Time now = clock_.now();
  std::vector<RegisterJob> jobs;
  for (const Survey survey : kSurveys) {
    for (DeviceIndex index = 0; index < topology.devices.size(); ++index) {
      const Device& device = topology.devices[index];
      if (!covers(survey, device)) continue;
      const Turns& turns = turns_[device.guid];
      const bool is_due = now >= turns.due[static_cast<std::size_t>(survey)];
      RegisterJob job{index, survey, {}, {}, options_.keys.key_of(device.guid)};
      if (!is_due && survey != Survey::hardware && turns.silences[static_cast<std::size_t>(survey)] < 2)
        job.only_ports = ports_of(device.guid, hurried);
      if (!is_due && job.only_ports.empty()) continue;
      for (const Port& port : device.ports) {
        const bool is_asked = is_due || std::ranges::count(job.only_ports, port.number) > 0;
        if (survey == Survey::phy && is_asked && departures.find_link(device.guid, port.number) != nullptr)
          job.fallen_ports.push_back(port.number);
      }
      jobs.push_back(std::move(job));
    }
  }
  return jobs;
}

// A wrong key can raise a trap for each request. So a device that can be reached, and ignores the requests, is asked
// half as often each time.
void Surveyor::reschedule(const RegisterReading& reading) {
  using enum SurveyStatus::Outcome;
  const auto survey = static_cast<std::size_t>(reading.survey);
  Turns& turns = turns_[reading.guid];
  const bool was_silent = reading.status.outcome == silent || reading.status.outcome == ignored;
  turns.silences[survey] = was_silent && !reading.is_unreachable ? std::min(turns.silences[survey] + 1, 16U) : 0;
  const Duration interval = *options_.agenda.interval(reading.survey);
  Duration rest = interval / 10;
  for (unsigned silence = 1; silence < turns.silences[survey] && rest < kLongestBackOff; ++silence)
    rest = std::min(rest * 2 + interval, std::max(interval, kLongestBackOff));
  const auto moment = static_cast<int>((reading.guid * 0x9e3779b97f4a7c15U >> 32U) % kMomentsInAnInterval);
  const Time earliest = reading.status.time + rest;
  const Duration past_moment = (earliest.time_since_epoch() + interval / kMomentsInAnInterval * moment) % interval;
  if (reading.only_ports.empty() || was_silent) turns.due[survey] = earliest + interval - past_moment;
}

std::vector<RegisterReading> Surveyor::run(const Topology& topology, std::span<const RegisterJob> jobs,
                                           mad::Priority priority, const Cancelled& cancelled) {
  std::vector<RegisterReading> readings;
  const auto converse = [&](std::size_t index, mad::Channel& channel) -> mad::Task<> {
    if (index == 0) std::erase_if(traits_, [&](const auto& entry) { return !topology.find(entry.first); });
    const Guid guid = topology.devices[jobs[index].device].guid;
    const Time started = clock_.now();
    RegisterTraits traits = traits_[guid];
    RegisterReading reading = co_await read_registers(channel, topology, jobs[index], traits);
    traits_[guid] = std::move(traits);
    reading.hardware.time = reading.status.time = clock_.now();
    reading.status.duration = reading.status.time - started;
    for (DownReason& fall : reading.down_reasons) fall.time = reading.status.time;
    for (PortPhy& port : reading.phy) {
      if (!options_.keeps_lane_errors) port.lane_errors = std::vector<std::uint64_t>();
      if (!options_.keeps_histograms) port.histogram = std::vector<std::uint64_t>();
    }
    readings.push_back(std::move(reading));
  };
  // A local port that fails is the sweep's to report. What it kept from being read stays due.
  std::ignore = service_->run({.port = topology.local_port,
                               .count = jobs.size(),
                               .converse = std::ref(converse),
                               .cancelled = cancelled,
                               .priority = priority,
                               .most_conversations = kDevicesAtOnce});
  return readings;
}

void Surveyor::read_what_is_due(const Topology& topology, const Departures& departures, const Cancelled& cancelled,
                                const Publish& publish) {
  const std::vector<RegisterJob> jobs = plan_jobs(topology, departures);
  for (auto first = jobs.begin(); first != jobs.end() && !cancelled();) {
    // One survey at a time, so that a device is in one conversation, and teaches what it knows only once.
    const auto limit = first + std::min<std::ptrdiff_t>(kJobsInABatch, jobs.end() - first);
    const auto last = std::find_if(first, limit, [&](const RegisterJob& job) { return job.survey != first->survey; });
    std::vector<RegisterReading> readings = run(topology, {first, last}, mad::Priority::background, cancelled);
    for (const RegisterReading& reading : readings) reschedule(reading);
    if (!readings.empty()) publish(std::move(readings));
    first = last;
  }
}

std::optional<RegisterReading> Surveyor::read_alone(const Topology& topology, Survey survey,
                                                    const Cancelled& cancelled) {
  const RegisterJob job{0, survey, {}, {}, options_.keys.key_of(topology.devices.front().guid)};
  std::vector<RegisterReading> readings = run(topology, {&job, 1}, mad::Priority::background, cancelled);
  return readings.empty() ? std::nullopt : std::optional(std::move(readings.front()));
}

std::vector<RegisterReading> Surveyor::read_down_reasons(const Topology& topology, const std::set<PortId>& ports) {
  std::vector<RegisterJob> jobs;
  for (auto port = ports.begin(); port != ports.end() && jobs.size() < kMostDownReasons;
       port = ports.upper_bound({port->first, 255})) {
    const auto index = topology.find(port->first);
    if (index && covers(Survey::phy, topology.devices[*index]))
      jobs.push_back({*index, std::nullopt, {}, ports_of(port->first, ports), options_.keys.key_of(port->first)});
  }
  if (jobs.empty()) return {};
  return run(topology, jobs, mad::Priority::scrape,
             [until = Steady::now() + kTimeForDownReasons] { return Steady::now() >= until; });
}

Result<> Surveyor::add_samples(const Topology& topology, std::vector<RawReply>& replies) {
  const std::vector<DeviceIndex> devices = one_of_each_model(topology);
  const auto converse = [&](std::size_t index, mad::Channel& channel) {
    const Device& device = topology.devices[devices[index]];
    return sample_registers(channel, device, devices[index], options_.keys.key_of(device.guid), replies);
  };
  return service_->run({topology.local_port, devices.size(), converse});
}

}  // namespace ibx::sources
