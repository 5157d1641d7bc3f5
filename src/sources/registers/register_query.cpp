#include "infiniband_exporter/sources/registers/register_query.h"

#include <algorithm>

#include "infiniband_exporter/mad/identity.h"

namespace ibx::sources {
namespace {

using mad::Query;
using mad::Register;
using mad::Task;
using Answer = std::optional<Register>;
using Outcome = RegisterStatus::Outcome;

constexpr Duration kTraitsMemory = 24h;  // New firmware may know more.

std::size_t bit_of(Query query) { return static_cast<std::size_t>(query); }

class RegisterQuery {
 public:
  RegisterQuery(mad::Channel& channel, const Device& device, const RegisterJob& job, RegisterTraits known)
      : traits(std::move(known)), channel_(channel), device_(device), job_(job) {}

  Task<> read() {
    if (!traits.chip || job_.set == RegisterSet::hardware) co_await read_general_info();
    if (!traits.chip || !traits.chip->has_registers) co_return;
    for (const std::uint8_t port : job_.ports_gone_down) {
      const Answer reasons = co_await ask_port(Query::down_reason, port);
      if (reasons) reading.down_reasons.emplace_back(mad::decode_down_reason(*reasons)).port = port;
    }
    if (job_.set == RegisterSet::hardware) co_await read_hardware();
    for (const Port& port : device_.ports) {
      const bool is_named = std::ranges::count(job_.only_ports, port.number) > 0;
      if (is_named) traits.ports.erase(port.number);  // It may have another cable, and another FEC.
      if (!is_named && !(job_.only_ports.empty() && has_link(port.state))) continue;
      if (job_.set == RegisterSet::phy && has_link(port.state)) co_await read_phy(port);
      if (job_.set == RegisterSet::cable) co_await read_module(port);
    }
  }

  RegisterTraits traits;
  RegisterReading reading;
  bool is_silent = false;
  bool has_heard = false;

 private:
  // A refusal is remembered in `refused`, unless it is of the whole register.
  Task<Answer> ask(Query query, unsigned index, RegisterTraits::Queries& refused,
                   mad::Numbering numbering = mad::Numbering::infiniband) {
    if (is_silent || traits.refused[bit_of(query)] || refused[bit_of(query)]) co_return std::nullopt;
    const mad::Request request = mad::register_request(query, device_.lid, job_.key, index, numbering);
    mad::Reply reply = co_await channel_.ask(request);
    if (reply.timed_out() && channel_.fabric_loses_requests()) reply = co_await channel_.ask(request);
    is_silent = reply.timed_out() || reply.outcome == mad::Reply::Outcome::not_sent || reply.is_busy();
    if (is_silent) co_return std::nullopt;
    has_heard = true;
    if (!reply.ok()) {
      (reply.lacks_attribute() ? traits.refused : refused).set(bit_of(query));
      co_return std::nullopt;
    }
    traits.answered.set(bit_of(query));
    co_return Register(query, reply.data);
  }

  Task<Answer> ask(Query query) { return ask(query, 0, traits.refused); }

  // A switch that has never taken an InfiniBand port number is tried with its own.
  Task<Answer> ask_port(Query query, unsigned port) {
    RegisterTraits::Queries& refused = traits.ports[port].refused;
    if (traits.numbering == mad::Numbering::infiniband) {
      const bool is_proven =
          traits.answered[bit_of(Query::bit_errors)] || traits.answered[bit_of(Query::module_in_microwatts)];
      const bool is_first_try = !refused[bit_of(query)];
      Answer answer = co_await ask(query, port, refused);
      if (answer || is_proven || !is_first_try || traits.refused[bit_of(query)]) co_return answer;
      refused.reset(bit_of(query));
    }
    const unsigned local = co_await local_number_of(port);
    if (local == 0 && !is_silent) refused.set(bit_of(query));
    Answer answer = co_await ask(query, local, refused, mad::Numbering::local);
    if (answer) traits.numbering = mad::Numbering::local;
    co_return answer;
  }

  // 0 if it is not known. A switch reports only the way back, so its local ports are scanned once.
  Task<unsigned> local_number_of(unsigned port) {
    constexpr unsigned kLocalPortsToAPort = 4;
    if (!device_.is_switch()) co_return port;
    if (!traits.local_ports) {
      std::map<unsigned, unsigned> found;
      const std::size_t count = device_.ports.size();
      for (unsigned local = 1; local <= count * kLocalPortsToAPort && found.size() < count; ++local) {
        RegisterTraits::Queries unused;
        const Answer answer = co_await ask(Query::port_number, local, unused);
        const unsigned number = answer ? mad::decode_port_number(*answer) : 0;
        if (number != 0 && number <= count) found.emplace(number, local);
      }
      if (is_silent) co_return 0;
      traits.local_ports = std::move(found);
    }
    co_return traits.local_ports->contains(port) ? traits.local_ports->at(port) : 0;
  }

  Task<> read_general_info() {
    const Answer info = co_await ask(Query::general_info);
    if (is_silent) co_return;
    if (!traits.chip) traits.learnt_at = Steady::now();
    traits.chip = info ? mad::decode_chip(*info) : mad::Chip{};
    if (info) mad::decode_firmware(*info, reading.hardware);
  }

  Task<> read_phy(const Port& port) {
    const Answer counters = co_await ask_port(Query::bit_errors, port.number);
    auto phy = counters ? mad::decode_bit_errors(*counters, *traits.chip, port.rate.lanes) : std::nullopt;
    if (!phy) co_return;
    if (!makes_sense(*phy)) {
      reading.status.garbled.push_back(port.number);
      co_return;
    }
    phy->number = port.number;
    const Answer resent = co_await ask_port(Query::retransmissions, port.number);
    if (resent) mad::decode_retransmissions(*resent, phy->counts);
    std::optional<std::vector<std::uint8_t>>& bins = traits.ports[port.number].fec_bins;
    if (!bins) {
      const Answer ranges = co_await ask_port(Query::fec_bins, port.number);
      if (ranges) bins = mad::decode_fec_bins(*ranges);
    }
    if (bins && !bins->empty()) {
      const Answer histogram = co_await ask_port(Query::fec_histogram, port.number);
      if (histogram) mad::decode_fec_histogram(*histogram, *bins, *phy);
    }
    reading.phy.push_back(std::move(*phy));
  }

  Task<> read_module(const Port& port) {
    Answer module = co_await ask_port(Query::module_in_microwatts, port.number);
    if (!module) {
      module = co_await ask_port(Query::module, port.number);
      if (!module) co_return;
      traits.has_microwatts = traits.has_microwatts.value_or(false);
    }
    RegisterTraits::OfPort& known = traits.ports[port.number];
    const PortModule outline = mad::decode_module(*module, true, mad::ModuleLanes{{0}, {0}}, 1);
    if (!outline.receive_watts.empty() || !outline.transmit_watts.empty()) {
      if (!traits.has_microwatts) {
        const Answer plain = co_await ask_port(Query::module, port.number);
        if (plain) traits.has_microwatts = mad::answers_in_microwatts(*module, *plain);
      }
      if (!known.lanes) co_await read_lanes(port.number, known);
    }
    PortModule found = mad::decode_module(*module, traits.has_microwatts.value_or(true), known.lanes, port.rate.lanes);
    if (!traits.has_microwatts) found.receive_watts = found.transmit_watts = {};
    found.number = port.number;
    found.has_link = has_link(port.state);
    if (found.has_link && !makes_sense(found)) {
      reading.status.garbled.push_back(port.number);
    } else if (found.type != PortModule::Type::unknown || !found.serial_number.empty()) {
      reading.modules.push_back(std::move(found));
    }
  }

  Task<> read_lanes(unsigned port, RegisterTraits::OfPort& known) {
    const unsigned local = co_await local_number_of(port);
    if (local == 0) co_return;
    const Answer lanes = co_await ask(Query::port_lanes, local, known.refused);
    if (lanes) known.lanes = mad::decode_port_lanes(*lanes);
  }

  Task<> read_hardware() {
    SwitchHardware& hardware = reading.hardware;
    Answer answer = co_await ask(Query::serial_numbers);
    if (answer) mad::decode_serial_numbers(*answer, hardware);
    answer = co_await ask(Query::temperature);
    if (answer) mad::decode_temperature(*answer, hardware);
    answer = co_await ask(Query::power_supplies);
    if (answer) mad::decode_power_supplies(*answer, hardware);
    answer = co_await ask(Query::fans);
    const std::vector<unsigned> fans = answer ? mad::decode_fans(*answer) : std::vector<unsigned>();
    for (const unsigned fan : fans) {
      answer = co_await ask(Query::fan_speed, fan, traits.ports[kFirstFan + fan].refused);
      if (answer) hardware.fan_rpm[std::to_string(fan)] = mad::decode_fan_speed(*answer);
    }
    // A managed switch keeps its fans to itself, and shows zeros.
    if (std::ranges::all_of(hardware.fan_rpm, [](const auto& fan) { return fan.second == 0; }))
      hardware.fan_rpm.clear();
    answer = co_await ask(Query::fan_alarms);
    if (answer) mad::decode_fan_alarms(*answer, fans, hardware);
    if (!makes_sense(hardware)) {
      hardware = {};
      reading.status.garbled.push_back(0);
    }
  }

  static constexpr unsigned kFirstFan = 1024;  // Their refusals are kept beyond those of any port.

  mad::Channel& channel_;
  const Device& device_;
  const RegisterJob& job_;
};

}  // namespace

Task<RegisterReading> read_registers(mad::Channel& channel, const Topology& topology, const RegisterJob& job,
                                     RegisterTraits& traits) {
  const Device& device = topology.devices[job.device];
  if (traits.chip && Steady::now() - traits.learnt_at > kTraitsMemory) traits = {.has_answered = traits.has_answered};
  RegisterQuery query(channel, device, job, traits);
  co_await query.read();
  Contact contact = Contact::answered;
  if (query.has_heard || query.is_silent) {
    const auto ask = [&channel](mad::Request request) { return channel.ask(request); };
    contact = co_await mad::confirm_lid(topology, device, ask);
  }
  if (contact == Contact::answered) {
    query.traits.has_answered |= query.has_heard;
    traits = std::move(query.traits);
  }
  Outcome outcome = traits.chip && traits.chip->has_registers ? Outcome::read : Outcome::lacking;
  if (query.is_silent) outcome = traits.has_answered ? Outcome::silent : Outcome::ignored;
  if (contact != Contact::answered) outcome = contact == Contact::silent ? Outcome::silent : Outcome::wrong_device;
  RegisterReading reading = outcome == Outcome::read ? std::move(query.reading) : RegisterReading();
  reading.guid = device.guid;
  reading.is_unreachable = contact == Contact::silent;
  reading.set = job.set.value_or(RegisterSet::phy);
  reading.only_ports = job.only_ports;
  reading.status.outcome = outcome;
  co_return reading;
}

}  // namespace ibx::sources
