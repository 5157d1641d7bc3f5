#include "infiniband_exporter/fabric/native_poller.h"

#include <algorithm>
#include <deque>

#include "infiniband_exporter/fabric/question.h"

namespace ibx::fabric {
namespace {

// Asks for SMInfo wherever a subnet manager may be: at ports that had one at discovery, and where the local port
// now looks for its master.
class SubnetManagerSurvey {
 public:
  SubnetManagerSurvey(const Topology& topology, const LocalPortReading& local, SweepSink& sink) : sink_(sink) {
    const bool by_lid = local.state == PortState::active && !topology.local_port.is_split();
    for (DeviceIndex index = 0; index < topology.devices.size(); ++index) {
      const Device& device = topology.devices[index];
      const bool has_lid = is_unicast(device.lid);
      if (device.repeats_guid || !(device.runs_subnet_manager || (has_lid && device.lid == local.sm_lid))) continue;
      std::vector<Request> tries;
      if (by_lid && has_lid) tries.push_back(Request::smp(IB_ATTR_SMINFO, device.lid));
      if (device.route) tries.push_back(Request::directed(IB_ATTR_SMINFO, *device.route));
      questions.emplace_back(
          std::move(tries), [this, index, &device](const std::uint8_t* info) { return take(index, device, info); },
          [this, index, &device](bool answered) {
            if (!answered && device.runs_subnet_manager) result_.silent.push_back(index);
            if (++ended_ == questions.size()) publish();
          });
    }
    if (questions.empty()) publish();
  }

  std::deque<Question> questions;

 private:
  bool take(DeviceIndex index, const Device& device, const std::uint8_t* info) {
    const std::uint32_t state = field(info, IB_SMINFO_STATE_F);
    if (field64(info, IB_SMINFO_GUID_F) != device.guid || state > static_cast<unsigned>(SmState::master)) return false;
    result_.found.push_back({index, static_cast<SmState>(state),
                             static_cast<std::uint8_t>(field(info, IB_SMINFO_PRIO_F)), field(info, IB_SMINFO_ACT_F)});
    return true;
  }

  void publish() {
    std::ranges::sort(result_.found, {}, &SubnetManager::device);
    result_.complete = true;
    sink_.publish(result_);
  }

  SweepSink& sink_;
  SubnetManagers result_;
  std::size_t ended_ = 0;
};

}  // namespace

NativePoller::NativePoller(BackendOptions options, TransportFactory open_transport)
    : options_(std::move(options)), open_transport_(std::move(open_transport)) {}

Result<> NativePoller::open(const LocalPort& port) {
  if (engine_ && open_port_ == port) return {};
  engine_.reset();
  auto transport = open_transport_(port);
  if (!transport) return fail(transport.error());
  EngineOptions limits{.max_in_flight = options_.max_in_flight, .retries = options_.retries, .m_key = options_.m_key};
  limits.max_conversations = options_.max_in_flight;
  if (options_.max_devices != 0) limits.max_conversations = std::min(options_.max_devices, options_.max_in_flight);
  limits.timeout = std::min(limits.timeout, options_.device_timeout / (options_.retries + 1));
  engine_ = std::make_unique<MadEngine>(std::move(*transport), limits);
  open_port_ = port;
  return {};
}

Result<> NativePoller::run(const std::vector<Conversation*>& conversations, const SweepSink& sink) {
  auto result = engine_->run(conversations, [&] { return sink.cancelled(); });
  if (!result) engine_.reset();
  return result;
}

Result<LocalPortReading> NativePoller::read_local_port(const Topology& topology, const SweepSink& sink) {
  std::optional<LocalPortReading> local;
  const Request request = Request::directed(IB_ATTR_PORT_INFO, {}, topology.local_port.smp_number);
  Question question({request, request}, [&](const std::uint8_t* info) {
    local = {decode_port_state(info), static_cast<Lid>(field(info, IB_PORT_LID_F)),
             static_cast<Lid>(field(info, IB_PORT_SMLID_F))};
    return true;
  });
  if (const auto ran = run({&question}, sink); !ran) return fail(ran.error());
  if (!local) return fail(Error::Cause::timed_out, "the local port of {} does not answer", topology.local_port.device);
  return *local;
}

Result<> NativePoller::poll(const Topology& topology, const std::vector<PollJob>& jobs, bool subnet_managers,
                            SweepSink& sink) {
  const LocalPort& port = topology.local_port;
  if (auto opened = open(port); !opened) return opened;
  const auto local = read_local_port(topology, sink);
  if (!local) return fail(local.error());
  sink.publish(*local);
  if (!has_link(local->state)) return fail("{} port {} is down", port.device, port.number);

  std::vector<Conversation*> conversations;
  std::optional<SubnetManagerSurvey> survey;
  if (subnet_managers) append_pointers(conversations, survey.emplace(topology, *local, sink).questions);

  const bool active = local->state == PortState::active;  // Only SMPs pass a port that is not.
  std::deque<DeviceQuery> queries;
  std::erase_if(traits_, [&](const auto& entry) { return !topology.find(entry.first); });
  if (active) {
    for (const PollJob& job : jobs) {
      queries.emplace_back(topology, job, traits_[topology.devices[job.device].guid], options_.device_timeout, sink);
    }
  }
  append_pointers(conversations, queries);
  if (auto ran = run(conversations, sink); !ran) return ran;
  if (!active) return fail("{} port {} has a link, but no subnet manager has made it active", port.device, port.number);
  return {};
}

}  // namespace ibx::fabric
