#include "infiniband_exporter/sources/counters/native_poller.h"

#include <algorithm>

#include "infiniband_exporter/sources/counters/unanswered.h"

namespace ibx::sources {
namespace {

// Silent devices are examined after all devices have been read, and briefly: dead devices hold the few slots for SMPs.
constexpr Duration kTimeToExplain = 1500ms;
constexpr Duration kExplainingTry = 100ms;

// The conversations of one sweep.
class Poll {
 public:
  Poll(const Topology& topology, SweepSink& sink) : topology_(topology), sink_(sink) {}

  mad::Task<> read_local_port(mad::Channel& channel) {
    const auto request = mad::Request::directed(IB_ATTR_PORT_INFO, {}, topology_.local_port.smp_number);
    mad::Reply reply = co_await channel.ask(request);
    if (!reply.ok()) reply = co_await channel.ask(request);
    if (reply.timed_out()) channel.note_refusal(request);
    if (!reply.ok()) co_return;
    local =
        LocalPortReading{mad::decode_port_state(reply.data), static_cast<Lid>(mad::field(reply.data, IB_PORT_LID_F)),
                         static_cast<Lid>(mad::field(reply.data, IB_PORT_SMLID_F))};
    sink_.publish(*local);
  }

  // A subnet manager may be at ports that had one at discovery, and where the local port now looks for its master.
  std::size_t list_managers() {
    for (const Device& device : topology_.devices) {
      const bool is_looked_for = is_unicast(device.lid) && device.lid == local->sm_lid;
      if (!device.repeats_guid && (device.runs_subnet_manager || is_looked_for)) candidates_.push_back(&device);
    }
    // The master may be on a host that has joined since the discovery.
    if (is_unicast(local->sm_lid) && std::ranges::count(candidates_, local->sm_lid, &Device::lid) == 0) {
      newcomer_.lid = local->sm_lid;
      candidates_.push_back(&newcomer_);
    }
    if (candidates_.empty()) publish_managers();
    return candidates_.size();
  }

  mad::Task<> read_manager(mad::Channel& channel, std::size_t index) {
    const Device& device = *candidates_[index];
    std::vector<mad::Request> tries;
    const bool by_lid = local->state == PortState::active && !topology_.local_port.is_split() && is_unicast(device.lid);
    for (int round = channel.fabric_loses_requests() ? 0 : 1; round < 2; ++round) {
      if (by_lid) tries.push_back(mad::Request::smp(IB_ATTR_SMINFO, device));
      if (device.route) tries.push_back(mad::Request::directed(IB_ATTR_SMINFO, *device.route));
    }
    bool answered = false;
    for (std::size_t next = 0; next < tries.size() && !answered; ++next) {
      const mad::Reply reply = co_await channel.ask(tries[next]);
      answered = reply.ok() && take_manager(device, reply.data);
    }
    if (!answered && device.runs_subnet_manager) managers_.silent.push_back(device.guid);
    if (++managers_asked_ == candidates_.size()) publish_managers();
  }

  mad::Task<> read_counters(mad::Channel& channel, const PollJob& job, DeviceTraits& traits, ModelTicks& ticks,
                            Duration time_limit) {
    DeviceReading reading = co_await read_device(channel, topology_, job, traits, ticks, time_limit);
    if (reading.contact == Contact::silent && !job.groups.empty()) {
      reading.unanswered = Unanswered::not_examined;
      silent.emplace_back(&job, reading);
    }
    sink_.publish(job.device, std::move(reading));
  }

  mad::Task<> explain(mad::Channel& channel, std::size_t index) {
    auto& [job, reading] = silent[index];
    reading.unanswered = co_await explain_unanswered(channel, topology_, job->device);
    sink_.publish(job->device, reading);
    if (reading.unanswered == Unanswered::passing) recovered.push_back(job);
  }

  std::optional<LocalPortReading> local;
  std::vector<std::pair<const PollJob*, DeviceReading>> silent;
  std::vector<const PollJob*> recovered;

 private:
  bool take_manager(const Device& device, const std::uint8_t* info) {
    const std::uint32_t state = mad::field(info, IB_SMINFO_STATE_F);
    const Guid guid = mad::field64(info, IB_SMINFO_GUID_F);
    const bool is_expected = &device == &newcomer_ ? !topology_.find(guid) : guid == device.guid;
    if (!is_expected || state > static_cast<unsigned>(SmState::master)) return false;
    managers_.found.push_back({guid, static_cast<SmState>(state),
                               static_cast<std::uint8_t>(mad::field(info, IB_SMINFO_PRIO_F)),
                               mad::field(info, IB_SMINFO_ACT_F)});
    return true;
  }

  void publish_managers() {
    std::ranges::sort(managers_.found, {}, &SubnetManager::guid);
    managers_.complete = true;
    sink_.publish(managers_);
  }

  const Topology& topology_;
  SweepSink& sink_;
  std::vector<const Device*> candidates_;
  Device newcomer_;
  std::size_t managers_asked_ = 0;
  SubnetManagers managers_;
};

}  // namespace

mad::Limits limits_for(const BackendOptions& options) {
  mad::Limits limits{.max_in_flight = options.max_in_flight, .retries = options.retries};
  limits.max_conversations =
      std::min(options.max_devices != 0 ? options.max_devices : options.max_in_flight, options.max_in_flight);
  limits.timeout = std::min(limits.timeout, options.device_timeout / (options.retries + 1));
  return limits;
}

Result<> NativePoller::poll(const Topology& topology, const PollOrder& order, SweepSink& sink) {
  const LocalPort& port = topology.local_port;
  Poll poll(topology, sink);
  mad::Work work{.port = port, .count = 1, .cancelled = [&] { return sink.cancelled(); }, .priority = order.priority};
  work.converse = [&](std::size_t /*index*/, mad::Channel& channel) { return poll.read_local_port(channel); };
  if (auto ran = service_->run(work); !ran) return ran;
  if (!poll.local) return fail(Error::Cause::timed_out, "the local port of {} does not answer", port.device);
  if (!has_link(poll.local->state)) return fail("{} port {} is down", port.device, port.number);

  const bool active = poll.local->state == PortState::active;  // Only SMPs pass a port that is not.
  const std::size_t managers = order.subnet_managers ? poll.list_managers() : 0;
  std::erase_if(traits_, [&](const auto& entry) { return !topology.find(entry.first); });
  work.count = managers + (active ? order.jobs.size() : 0);
  const auto read_counters = [&](const PollJob& job, mad::Channel& channel) {
    return poll.read_counters(channel, job, traits_[topology.devices[job.device].guid], ticks_, device_timeout_);
  };
  work.converse = [&](std::size_t index, mad::Channel& channel) {
    return index < managers ? poll.read_manager(channel, index) : read_counters(order.jobs[index - managers], channel);
  };
  if (auto ran = service_->run(work); !ran) return ran;
  if (!active) return fail("{} port {} has a link, but no subnet manager has made it active", port.device, port.number);
  if (poll.silent.empty()) return {};

  // If there are too many for one sweep, each sweep starts with others.
  std::ranges::shuffle(poll.silent, chance_);
  std::ranges::partition(poll.silent,
                         [&](const auto& entry) { return topology.devices[entry.first->device].is_switch(); });
  mad::Work explaining = work;
  explaining.count = poll.silent.size();
  explaining.converse = [&](std::size_t index, mad::Channel& channel) { return poll.explain(channel, index); };
  explaining.cancelled = [&, until = Steady::now() + kTimeToExplain] {
    return sink.cancelled() || Steady::now() >= until;
  };
  explaining.longest_try = kExplainingTry;
  explaining.most_conversations = mad::Limits::kMostSmps;
  if (auto ran = service_->run(explaining); !ran || poll.recovered.empty()) return ran;
  work.count = poll.recovered.size();
  work.converse = [&](std::size_t index, mad::Channel& channel) {
    return read_counters(*poll.recovered[index], channel);
  };
  return service_->run(work);
}

}  // namespace ibx::sources
