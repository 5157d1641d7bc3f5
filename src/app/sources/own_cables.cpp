// Bit errors and optics of this host's own ports.
#include <future>

#include "infiniband_exporter/app/source.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/mad/umad.h"
#include "infiniband_exporter/sources/counters/native_poller.h"
#include "infiniband_exporter/sources/discovery/port_choice.h"

namespace ibx::app {
namespace {

using state::LocalCable;
using state::LocalCableReading;

Result<RegisterReading> read_ethernet(const std::string& netdev, Survey survey, std::optional<std::uint64_t> bits) {
  if (survey == Survey::cable)
    return host::read_ethernet_module(netdev).map(
        [](PortModule module) { return RegisterReading{.modules = {std::move(module)}}; });
  return host::read_ethernet_phy(netdev, bits).map([](PortPhy phy) {
    return RegisterReading{.phy = {std::move(phy)}};
  });
}

class OwnCableSource final : public Source {
 public:
  explicit OwnCableSource(const Wiring& wiring) : wiring_(wiring) {}

  Duration read(const Cancelled& cancelled) override {
    const auto world = wiring_.world();
    const std::vector<LocalCable> cables = state::local_cables(*world);
    std::vector<LocalCableReading> readings;
    std::vector<std::pair<const LocalCable*, Survey>> started;
    for (const Survey survey : kSurveys) {
      for (const LocalCable& cable : cables) {
        if (!state::is_surveyed(*world, cable, survey) || !cable.has_link() || !take_turn(cable, survey)) continue;
        if (cable.port->is_ethernet()) {
          start_reading(cable, survey);
          started.emplace_back(&cable, survey);
        } else {
          readings.push_back(settle(cable, survey, read_infiniband(cable, survey, cancelled)));
        }
      }
    }
    const Time deadline = Steady::now() + kPatience;
    for (const auto& [cable, survey] : started)
      readings.push_back(settle(*cable, survey, await_reading(*cable, survey, deadline, cancelled)));
    if (readings.empty() || cancelled()) return kShortestRest;
    wiring_.tracker.update([&](state::Store& store) { store.take(std::move(readings)); });
    report_failures();
    return kShortestRest;
  }

  // A link that has had an event may have another cable.
  void notice(const std::vector<Event>& events) override {
    const std::scoped_lock lock(mutex_);
    for (const Event& event : events) {
      if (!event_type::is_of_link(event.type) || !event.place.is_local()) continue;
      for (const Survey survey : kSurveys) {
        if (const auto turn = turns_.find({event.place.key(), survey}); turn != turns_.end())
          turn->second.has_had_event = true;
      }
    }
  }

 private:
  using Key = std::pair<Place::Key, Survey>;
  struct Turn {
    Time read_at{};
    bool has_had_event = false;
  };

  static constexpr Duration kPatience = 10s;
  // A module's read holds a lock that all of the kernel's networking needs, so a flapping link must not cause many.
  static constexpr Duration kShortestPause = 10s;

  bool take_turn(const LocalCable& cable, Survey survey) {
    const Time now = wiring_.seams.clock.now();
    const Duration interval = *wiring_.config.surveys.agenda.interval(survey);
    const std::scoped_lock lock(mutex_);
    const auto [turn, is_first] = turns_.try_emplace({cable.place.key(), survey});
    const bool is_hurried = turn->second.has_had_event || cable.physical().status(survey).has_failed() ||
                            cable.physical().status(survey).outcome == SurveyStatus::Outcome::not_asked;
    const Duration pause = turn->second.has_had_event ? kShortestPause : is_hurried ? interval / 10 : interval;
    if (!is_first && now - turn->second.read_at < std::min(pause, interval)) return false;
    if (std::exchange(turn->second, {now}).has_had_event) after_event_.insert(turn->first);
    return true;
  }

  // The thread is detached, because one that is stuck in a driver can be neither cancelled nor joined.
  void start_reading(const LocalCable& cable, Survey survey) {
    auto& answer = pending_[{cable.place.key(), survey}];
    if (answer.valid() && answer.wait_for(0s) != std::future_status::ready) return;
    const std::optional<double> speed = cable.port->bytes_per_second_of(cable.name);
    std::optional<std::uint64_t> bits;  // It wraps after some months, which costs one stretch.
    if (speed)
      bits = static_cast<std::uint64_t>(*speed * 8 / 1000) *
             static_cast<std::uint64_t>(wiring_.seams.clock.now().time_since_epoch() / 1ms);
    std::packaged_task task([netdev = cable.port->wire_of(cable.name)->netdev, survey, bits] {
      return read_ethernet(netdev, survey, bits);
    });
    answer = task.get_future();
    std::thread(std::move(task)).detach();
  }

  Result<RegisterReading> await_reading(const LocalCable& cable, Survey survey, Time deadline,
                                        const Cancelled& cancelled) {
    auto& answer = pending_.at({cable.place.key(), survey});
    while (answer.wait_for(50ms) != std::future_status::ready) {
      if (Steady::now() >= deadline || cancelled()) return fail("the driver does not answer");
    }
    return answer.get().map([](RegisterReading reading) {
      reading.status.outcome = SurveyStatus::Outcome::read;
      return reading;
    });
  }

  // The port is asked through itself, as the only device of a fabric. So no MAD reaches the wire.
  Result<RegisterReading> read_infiniband(const LocalCable& cable, Survey survey, const Cancelled& cancelled) {
    const host::Port& port = *cable.port;
    BackendOptions options = wiring_.config.backend;
    std::tie(options.device, options.port) = std::pair(cable.device->name, port.number);
    const auto local_port = sources::port_to_use(options);
    if (!local_port) return fail(Error{local_port.error().message, Error::Cause::unavailable});
    if (!port.guid || !port.lid || !is_unicast(static_cast<Lid>(*port.lid))) return fail("the port has no LID yet");
    Topology alone;
    alone.local_port = *local_port;
    Device& device = alone.devices.emplace_back();
    std::tie(device.guid, device.lid, device.route) = std::tuple(*port.guid, *port.lid, std::vector<std::uint8_t>());
    device.ports.push_back({static_cast<std::uint8_t>(port.number), PortState::active, port.infiniband_rate()});
    if (!surveyor_) {
      surveyor_.emplace(wiring_.config.surveys, Shard(),
                        std::make_shared<mad::Service>(mad::open_umad_transport, sources::limits_for(options)),
                        wiring_.seams.clock);
    }
    auto reading = surveyor_->read_alone(alone, survey, cancelled);
    if (!reading || reading->status.has_failed()) return fail("the adapter does not answer for its registers");
    if (reading->status.outcome != SurveyStatus::Outcome::read)
      return fail(Error::Cause::unavailable, "the adapter has no such registers, or wants --fabric.vs-key-file");
    return *reading;
  }

  LocalCableReading settle(const LocalCable& cable, Survey survey, Result<RegisterReading> answer) {
    using enum SurveyStatus::Outcome;
    const auto number = static_cast<std::uint8_t>(cable.port->number);
    LocalCableReading settled{cable.place, answer.value_or(RegisterReading()), answer ? "" : answer.error().message};
    RegisterReading& reading = settled.reading;
    reading.survey = survey;
    reading.status.time = wiring_.seams.clock.now();
    if (!answer) reading.status.outcome = answer.error().cause == Error::Cause::unavailable ? lacking : silent;
    for (PortPhy& phy : reading.phy) phy.number = number;
    for (PortModule& module : reading.modules) module.number = number;
    // That tells the store to leave out the errors of the link's training.
    if (after_event_.erase({cable.place.key(), survey}) > 0 && survey == Survey::phy && answer)
      reading.only_ports = {number};
    return settled;
  }

  // One line for each cause, and only when it begins or ends.
  void report_failures() {
    std::map<std::string, std::set<std::string>> by_cause;
    const auto world = wiring_.world();
    for (const LocalCable& cable : state::local_cables(*world)) {
      for (const std::string& failure : cable.record->failures) {
        if (!failure.empty()) by_cause[failure].insert(cable.place.near_end().brief());
      }
    }
    std::vector<std::string> causes;
    causes.reserve(by_cause.size());
    for (const auto& [cause, places] : by_cause)
      causes.push_back(fmt::format("{}: {}", join_some({places.begin(), places.end()}), cause));
    failing_.report(join(causes, "; "));
  }

  const Wiring& wiring_;
  std::optional<sources::Surveyor> surveyor_;
  std::map<Key, std::future<Result<RegisterReading>>> pending_;
  std::set<Key> after_event_;
  std::mutex mutex_;
  std::map<Key, Turn> turns_;
  log::Condition failing_{"some of this host's cables cannot be read", "this host's cables can be read again"};
};

}  // namespace

std::unique_ptr<Source> make_own_cable_source(const Wiring& wiring) {
  const state::Watch watch = wiring.world()->watch;
  const bool is_wanted = watch.surveys.interval(Survey::phy) || watch.surveys.interval(Survey::cable);
  return is_wanted && watch.parts.host ? std::make_unique<OwnCableSource>(wiring) : nullptr;
}

}  // namespace ibx::app
