// Bit errors and optics of this host's own ports.
#include <future>

#include "infiniband_exporter/app/source.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/mad/umad.h"
#include "infiniband_exporter/sources/counters/native_poller.h"
#include "infiniband_exporter/sources/discovery/port_choice.h"
#include "infiniband_exporter/state/links.h"

namespace ibx::app {
namespace {

using state::Link;
using state::LocalCableReading;

Result<RegisterReading> read_ethernet(const std::string& netdev, RegisterSet set, std::optional<std::uint64_t> bits) {
  if (set == RegisterSet::cable)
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
    const state::LinkTable table(*world, /*with_fabric=*/false);
    const std::vector<Link> cables = table.own();
    std::vector<LocalCableReading> readings;
    std::vector<std::pair<const Link*, RegisterSet>> started;
    for (const RegisterSet set : kRegisterSets) {
      for (const Link& cable : cables) {
        if (!table.reads_registers(cable.near(), set) || !cable.is_up() || !take_turn(cable, set)) continue;
        if (cable.own().port->is_ethernet()) {
          start_reading(cable, set);
          started.emplace_back(&cable, set);
        } else {
          readings.push_back(settle(cable, set, read_infiniband(cable, set, cancelled)));
        }
      }
    }
    const Time deadline = Steady::now() + kReadTimeout;
    for (const auto& [cable, set] : started)
      readings.push_back(settle(*cable, set, await_reading(*cable, set, deadline, cancelled)));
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
      for (const RegisterSet set : kRegisterSets) {
        if (const auto turn = turns_.find({event.place.key(), set}); turn != turns_.end())
          turn->second.has_had_event = true;
      }
    }
  }

 private:
  using Key = std::pair<Place::Key, RegisterSet>;
  struct Turn {
    Time read_at{};
    bool has_had_event = false;
  };

  static constexpr Duration kReadTimeout = 10s;
  // A module's read holds a lock that all of the kernel's networking needs, so a flapping link must not cause many.
  static constexpr Duration kShortestPause = 10s;

  bool take_turn(const Link& cable, RegisterSet set) {
    const Time now = wiring_.seams.clock.now();
    const Duration interval = *wiring_.config.register_sets.agenda.interval(set);
    const std::scoped_lock lock(mutex_);
    const auto [turn, is_first] = turns_.try_emplace({cable.key(), set});
    const RegisterStatus& status = cable.near().registers->status(set);
    const bool is_unread = status.has_failed() || status.outcome == RegisterStatus::Outcome::not_asked;
    Duration pause = is_unread ? interval / 10 : interval;
    if (turn->second.has_had_event) pause = kShortestPause;
    if (!is_first && now - turn->second.read_at < std::min(pause, interval)) return false;
    if (std::exchange(turn->second, {now}).has_had_event) after_event_.insert(turn->first);
    return true;
  }

  // The thread is detached, because one that is stuck in a driver can be neither cancelled nor joined.
  void start_reading(const Link& cable, RegisterSet set) {
    auto& answer = pending_[{cable.key(), set}];
    if (answer.valid() && answer.wait_for(0s) != std::future_status::ready) return;
    const std::optional<double> speed = cable.own().port->bytes_per_second_of(cable.own().member_name());
    std::optional<std::uint64_t> bits;  // It wraps after some months, which costs one stretch.
    if (speed)
      bits = static_cast<std::uint64_t>(*speed * 8 / 1000) *
             static_cast<std::uint64_t>(wiring_.seams.clock.now().time_since_epoch() / 1ms);
    std::packaged_task task([netdev = cable.own().port->wire_of(cable.own().member_name())->netdev, set, bits] {
      return read_ethernet(netdev, set, bits);
    });
    answer = task.get_future();
    std::thread(std::move(task)).detach();
  }

  Result<RegisterReading> await_reading(const Link& cable, RegisterSet set, Time deadline, const Cancelled& cancelled) {
    auto& answer = pending_.at({cable.key(), set});
    while (answer.wait_for(50ms) != std::future_status::ready) {
      if (Steady::now() >= deadline || cancelled()) return fail("the driver does not answer");
    }
    return answer.get().map([](RegisterReading reading) {
      reading.status.outcome = RegisterStatus::Outcome::read;
      return reading;
    });
  }

  // The port is asked through itself, as the only device of a fabric. So no MAD reaches the wire.
  Result<RegisterReading> read_infiniband(const Link& cable, RegisterSet set, const Cancelled& cancelled) {
    const host::Port& port = *cable.own().port;
    BackendOptions options = wiring_.config.backend;
    options.device = cable.own().adapter->name;
    options.port = port.number;
    const auto local_port = sources::port_to_use(options);
    if (!local_port) return fail(Error{local_port.error().message, Error::Cause::unavailable});
    if (!port.guid || !port.lid || !is_unicast(static_cast<Lid>(*port.lid))) return fail("the port has no LID yet");
    Topology alone;
    alone.local_port = *local_port;
    Device& device = alone.devices.emplace_back();
    device.guid = *port.guid;
    device.lid = *port.lid;
    device.route = std::vector<std::uint8_t>();
    device.ports.push_back({static_cast<std::uint8_t>(port.number), PortState::active, port.infiniband_rate()});
    if (!reader_) {
      reader_.emplace(wiring_.config.register_sets, Shard(),
                      std::make_shared<mad::Service>(mad::open_umad_transport, sources::limits_for(options)),
                      wiring_.seams.clock);
    }
    auto reading = reader_->read_alone(alone, set, cancelled);
    if (!reading || reading->status.has_failed()) return fail("the adapter does not answer for its registers");
    if (reading->status.outcome != RegisterStatus::Outcome::read)
      return fail(Error::Cause::unavailable, "the adapter has no such registers, or wants --fabric.vs-key-file");
    return *reading;
  }

  LocalCableReading settle(const Link& cable, RegisterSet set, Result<RegisterReading> answer) {
    using enum RegisterStatus::Outcome;
    const auto number = static_cast<std::uint8_t>(cable.own().port->number);
    LocalCableReading settled{cable.place(), answer.value_or(RegisterReading()), answer ? "" : answer.error().message};
    RegisterReading& reading = settled.reading;
    reading.set = set;
    reading.status.time = wiring_.seams.clock.now();
    if (!answer) reading.status.outcome = answer.error().cause == Error::Cause::unavailable ? lacking : silent;
    for (PortPhy& phy : reading.phy) phy.number = number;
    for (PortModule& module : reading.modules) module.number = number;
    // That tells the store to leave out the errors of the link's training.
    if (after_event_.erase({cable.key(), set}) > 0 && set == RegisterSet::phy && answer) reading.only_ports = {number};
    return settled;
  }

  // One line for each cause, and only when it begins or ends.
  void report_failures() {
    std::map<std::string, std::set<std::string>> by_cause;
    const auto world = wiring_.world();
    for (const Link& cable : state::own_cables(*world)) {
      for (const std::string& failure : cable.own().cable->failures) {
        if (!failure.empty()) by_cause[failure].insert(cable.place_of_end(0).brief());
      }
    }
    std::vector<std::string> causes;
    causes.reserve(by_cause.size());
    for (const auto& [cause, places] : by_cause)
      causes.push_back(fmt::format("{}: {}", join_some({places.begin(), places.end()}), cause));
    failing_.report(join(causes, "; "));
  }

  const Wiring& wiring_;
  std::optional<sources::RegisterReader> reader_;
  std::map<Key, std::future<Result<RegisterReading>>> pending_;
  std::set<Key> after_event_;
  std::mutex mutex_;
  std::map<Key, Turn> turns_;
  log::Condition failing_{"some of this host's cables cannot be read", "this host's cables can be read again"};
};

std::unique_ptr<Source> make_own_cable_source(const Wiring& wiring) {
  const state::Watch watch = wiring.world()->watch;
  const bool is_wanted =
      watch.interests[Subject::bit_errors] == Interest::asked || watch.interests[Subject::optics] == Interest::asked;
  return is_wanted && watch.parts.host ? std::make_unique<OwnCableSource>(wiring) : nullptr;
}

}  // namespace

SourceSpec own_cables_source() { return {"own_cables", make_own_cable_source}; }

}  // namespace ibx::app
