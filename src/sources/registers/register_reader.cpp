#include "infiniband_exporter/sources/registers/register_reader.h"

#include <algorithm>

namespace ibx::sources {
namespace {

constexpr int kMomentsInAnInterval = 60;  // Each costs one update of the store.
constexpr std::size_t kJobsInABatch = 256;
constexpr std::size_t kPortsInABatch = 2048;  // The store holds their old and their new records at once.
constexpr unsigned kDevicesAtOnce = 16;
constexpr std::size_t kFirstAskedOfAModel = 3;
constexpr std::size_t kMostDownReasons = 64;
constexpr Duration kTimeForDownReasons = 250ms;
constexpr Duration kLongestBackOff = 1h;

std::vector<std::uint8_t> ports_of(Guid guid, const std::set<PortId>& ports) {
  std::vector<std::uint8_t> numbers;
  for (auto port = ports.lower_bound({guid, 0}); port != ports.end() && port->first == guid; ++port)
    numbers.push_back(port->second);
  return numbers;
}

// One set of registers at a time, so that a device is in one conversation, and teaches what it knows only once.
std::span<const RegisterJob> first_batch_of(const Topology& topology, std::span<const RegisterJob> jobs) {
  std::size_t count = 0;
  std::size_t ports = 0;
  for (const RegisterJob& job : jobs) {
    if (job.set != jobs.front().set || count >= kJobsInABatch || ports >= kPortsInABatch) break;
    ++count;
    ports += topology.devices[job.device].ports.size();
  }
  return jobs.first(count);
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

bool RegisterReader::covers(RegisterSet set, const Device& device) const {
  return options_.agenda.covers(set, device) && shard_.owns(device) && is_unicast(device.lid);
}

void RegisterReader::read_again_soon(PortId port) {
  const std::scoped_lock lock(mutex_);
  changed_ports_.insert(port);
}

std::vector<RegisterJob> RegisterReader::plan_jobs(const Topology& topology, const Departures& departures) {
  std::set<PortId> changed_ports;
  {
    const std::scoped_lock lock(mutex_);
    changed_ports.swap(changed_ports_);
  }
  // Going through all devices takes some milliseconds on a large fabric, and no turn needs to be kept to the second.
  const Time now = clock_.now();
  const Duration rest = std::min<Duration>(1s, topology.devices.size() * 1ms);
  if (changed_ports.empty() && now < planned_at_ + rest) return {};
  planned_at_ = now;
  std::erase_if(turns_, [&](const auto& entry) { return !topology.find(entry.first); });

  {
    const std::scoped_lock lock(mutex_);
    for (auto& [id, model] : models_) std::erase_if(model.first_asked, [&](Guid guid) { return !topology.find(guid); });
  }
  std::vector<RegisterJob> jobs;
  for (const RegisterSet set : kRegisterSets) {
    for (DeviceIndex index = 0; index < topology.devices.size(); ++index) {
      const Device& device = topology.devices[index];
      if (!covers(set, device)) continue;
      const Turns& turns = turns_[device.guid];
      const bool is_due = now >= turns.due[static_cast<std::size_t>(set)];
      RegisterJob job{index, set, {}, {}, options_.keys.key_of(device.guid)};
      if (!is_due && set != RegisterSet::hardware && turns.silences[static_cast<std::size_t>(set)] < 2)
        job.only_ports = ports_of(device.guid, changed_ports);
      if (!is_due && job.only_ports.empty()) continue;
      for (const Port& port : device.ports) {
        const bool is_asked = is_due || std::ranges::count(job.only_ports, port.number) > 0;
        if (set == RegisterSet::phy && is_asked && departures.find_link(device.guid, port.number) != nullptr)
          job.ports_gone_down.push_back(port.number);
      }
      jobs.push_back(std::move(job));
    }
  }
  return jobs;
}

// A wrong key can raise a trap for each request. So a device that can be reached, and ignores the requests, is asked
// half as often each time.
void RegisterReader::reschedule(const RegisterReading& reading) {
  using enum RegisterStatus::Outcome;
  const auto set = static_cast<std::size_t>(reading.set);
  Turns& turns = turns_[reading.guid];
  const bool was_silent = reading.status.outcome == silent || reading.status.outcome == ignored;
  turns.silences[set] = was_silent && !reading.is_unreachable ? std::min(turns.silences[set] + 1, 16U) : 0;
  const Duration interval = *options_.agenda.interval(reading.set);
  Duration rest = interval / 10;
  for (unsigned silence = 1; silence < turns.silences[set] && rest < kLongestBackOff; ++silence)
    rest = std::min(rest * 2 + interval, std::max(interval, kLongestBackOff));
  const auto moment = static_cast<int>((reading.guid * 0x9e3779b97f4a7c15U >> 32U) % kMomentsInAnInterval);
  const Time earliest = reading.status.time + rest;
  const Duration past_moment = (earliest.time_since_epoch() + interval / kMomentsInAnInterval * moment) % interval;
  if (reading.only_ports.empty() || was_silent) turns.due[set] = earliest + interval - past_moment;
}

std::vector<RegisterReading> RegisterReader::run(const Topology& topology, std::span<const RegisterJob> jobs,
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
    for (DownReason& drop : reading.down_reasons) drop.time = reading.status.time;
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

bool RegisterReader::may_ask(const Device& device) {
  const std::scoped_lock lock(mutex_);
  Model& model = models_[device.model];
  if (!model.has_answered && model.first_asked.size() < kFirstAskedOfAModel) model.first_asked.insert(device.guid);
  return model.has_answered || model.first_asked.contains(device.guid);
}

bool RegisterReader::is_ignoring(std::uint16_t model) {
  const std::scoped_lock lock(mutex_);
  return !models_[model].has_answered && !models_[model].first_asked.empty();
}

// A device that cannot be reached says nothing of its model, and gives its turn to another.
void RegisterReader::learn_of_model(const Device& device, const RegisterReading& reading) {
  using enum RegisterStatus::Outcome;
  const std::scoped_lock lock(mutex_);
  Model& model = models_[device.model];
  if (reading.status.outcome == read || reading.status.outcome == lacking) model.has_answered = true;
  if (reading.status.has_failed()) model.first_asked.erase(device.guid);
}

// The devices that are not asked count as ignoring us, as the first of their model do. They stay due, for when one of
// those answers.
std::vector<RegisterReading> RegisterReader::pass_over(const Topology& topology, const std::vector<RegisterJob>& jobs) {
  std::vector<RegisterReading> readings;
  for (const RegisterJob& job : jobs) {
    const Guid guid = topology.devices[job.device].guid;
    const RegisterSet set = job.set.value_or(RegisterSet::phy);
    if (!std::exchange(turns_[guid].is_passed_over.at(static_cast<std::size_t>(set)), true))
      readings.push_back({guid, set, {RegisterStatus::Outcome::ignored, clock_.now()}});
  }
  return readings;
}

void RegisterReader::read_what_is_due(const Topology& topology, const Departures& departures,
                                      const Cancelled& cancelled, const Publish& publish) {
  std::vector<RegisterJob> waiting = plan_jobs(topology, departures);

  while (!waiting.empty() && !cancelled()) {
    std::vector<RegisterJob> allowed;
    for (RegisterJob& job : std::exchange(waiting, {}))
      (may_ask(topology.devices[job.device]) ? allowed : waiting).push_back(std::move(job));
    if (allowed.empty()) {
      if (auto readings = pass_over(topology, waiting); !readings.empty()) publish(std::move(readings));
      return;
    }
    run_in_batches(topology, allowed, cancelled, publish);
  }
}

void RegisterReader::run_in_batches(const Topology& topology, std::span<const RegisterJob> jobs,
                                    const Cancelled& cancelled, const Publish& publish) {
  while (!jobs.empty() && !cancelled()) {
    const auto batch = first_batch_of(topology, jobs);
    jobs = jobs.subspan(batch.size());
    std::vector<RegisterReading> readings = run(topology, batch, mad::Priority::background, cancelled);
    for (const RegisterReading& reading : readings) {
      reschedule(reading);
      learn_of_model(topology.devices[*topology.find(reading.guid)], reading);
    }
    if (!readings.empty()) publish(std::move(readings));
  }
}

std::optional<RegisterReading> RegisterReader::read_alone(const Topology& topology, RegisterSet set,
                                                          const Cancelled& cancelled) {
  const RegisterJob job{0, set, {}, {}, options_.keys.key_of(topology.devices.front().guid)};
  std::vector<RegisterReading> readings = run(topology, {&job, 1}, mad::Priority::background, cancelled);
  return readings.empty() ? std::nullopt : std::optional(std::move(readings.front()));
}

std::vector<RegisterReading> RegisterReader::read_down_reasons(const Topology& topology,
                                                               const std::set<PortId>& ports) {
  std::vector<RegisterJob> jobs;
  for (auto port = ports.begin(); port != ports.end() && jobs.size() < kMostDownReasons;
       port = ports.upper_bound({port->first, 255})) {
    const auto index = topology.find(port->first);
    if (index && covers(RegisterSet::phy, topology.devices[*index]) && !is_ignoring(topology.devices[*index].model))
      jobs.push_back({*index, std::nullopt, {}, ports_of(port->first, ports), options_.keys.key_of(port->first)});
  }
  if (jobs.empty()) return {};
  return run(topology, jobs, mad::Priority::scrape,
             [until = Steady::now() + kTimeForDownReasons] { return Steady::now() >= until; });
}

Result<> RegisterReader::add_samples(const Topology& topology, std::vector<RawReply>& replies) {
  const std::vector<DeviceIndex> devices = one_of_each_model(topology);
  const auto converse = [&](std::size_t index, mad::Channel& channel) {
    const Device& device = topology.devices[devices[index]];
    return sample_registers(channel, device, devices[index], options_.keys.key_of(device.guid), replies);
  };
  return service_->run({topology.local_port, devices.size(), converse});
}

}  // namespace ibx::sources
