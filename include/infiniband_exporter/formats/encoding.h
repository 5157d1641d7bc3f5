#pragma once

#include <map>
#include <memory>
#include <tuple>

#include "infiniband_exporter/base/time.h"
#include "infiniband_exporter/formats/cbor.h"
#include "infiniband_exporter/model/departures.h"
#include "infiniband_exporter/model/finding.h"
#include "infiniband_exporter/model/topology.h"

// The one encoding of values, for the discovery child's pipe and for the state directory: CBOR, in which a struct is
// an array of its fields.
//
// A type takes part by a function `fields(Type&)`. Written with a structured binding, it stops compiling when the
// struct gains a field, so none is dropped unnoticed. Stored values must stay readable: add new fields and new
// enumerators at the end, where old data lacks them and leaves their defaults. Any other change needs a new
// kEncodingVersion.
namespace ibx {

// Keeps the position of a field that is no longer stored.
struct UnusedField {};
inline constexpr UnusedField kUnusedField;

inline auto fields(LinkRate& rate) {
  auto& [lanes, speed] = rate;
  return std::tie(lanes, speed);
}

inline auto fields(LinkModes& modes) {
  auto& [lanes, speeds] = modes;
  return std::tie(lanes, speeds);
}

inline auto fields(Port& port) {
  auto& [number, state, rate, enabled, supported, data_lanes, peer_is_silent, peer_port, peer] = port;
  return std::tie(number, state, rate, enabled, supported, data_lanes, peer_is_silent, peer_port, peer);
}

inline auto fields(Identity& identity) {
  auto& [type, guid, node_guid, description, name, panel, has_namesake, is_built_in, labels, chassis] = identity;
  return std::tie(type, guid, node_guid, description, name, panel, has_namesake, is_built_in, chassis);
}

// A binding cannot take a struct with a base, so a test compares a whole Device with its copy instead.
inline auto fields(Device& device) {
  return std::tie(static_cast<Identity&>(device), device.lid, device.lmc, device.model, device.runs_subnet_manager,
                  device.has_extended_port_info, device.repeats_guid, device.route, device.ports, device.system_guid);
}

inline auto fields(Partition& partition) {
  auto& [p_key, index, service_level] = partition;
  return std::tie(p_key, index, service_level);
}

inline auto fields(LocalPort& port) {
  auto& [device, smp_device, number, smp_number, partition] = port;
  return std::tie(device, smp_device, number, smp_number, partition);
}

inline auto fields(SilentPeer& silent) {
  auto& [guid, port, peer, peer_port, refuses_key] = silent;
  return std::tie(guid, port, peer, peer_port, refuses_key);
}

inline auto fields(GuidClash& clash) {
  auto& [guid, port, claimed] = clash;
  return std::tie(guid, port, claimed);
}

// Without its times, so that an unchanged fabric gives unchanged bytes.
inline auto fields(Topology& topology) {
  auto& [devices, local_port, local_device, sm_lid, silent_peers, guid_clashes, started_at, discovered_at, updated_at,
         looked_at, awaits_discovery, blind_spots] = topology;
  return std::tie(devices, local_port, local_device, sm_lid, silent_peers, guid_clashes);
}

inline auto fields(LostLink& link) {
  auto& [guid, port, peer, peer_port, since, rate] = link;
  return std::tie(guid, port, peer, peer_port, since, rate);
}

inline auto fields(SlowedLink& link) {
  auto& [guid, port, peer, former_rate, since] = link;
  return std::tie(guid, port, peer, former_rate, since);
}

inline auto fields(VanishedDevice& device) {
  auto& [identity, since] = device;
  return std::tie(identity, since);
}

inline auto fields(Departures& departures) {
  auto& [links, devices, slowed_links] = departures;
  return std::tie(links, devices, slowed_links);
}

inline auto fields(Place::Key& key) {
  auto& [guid, port, device, netdev] = key;
  return std::tie(guid, port, device, netdev);
}

inline auto fields(Place& place) {
  auto& [guid, port, name, peer_guid, peer_port, peer, peer_is_switch, device, netdev, is_member, is_whole_host,
         port_label, peer_port_label, has_namesake, peer_has_namesake] = place;
  return std::tie(guid, port, name, peer_guid, peer_port, peer, peer_is_switch, device, netdev, is_member,
                  is_whole_host, port_label, peer_port_label, has_namesake, peer_has_namesake);
}

inline auto fields(Finding& finding) {
  auto& [check, severity, place, evidence, since, serial_number, lost_host, reporting_end, also_at, jobs, exposure,
         cut_off, command, is_on_ethernet, is_joined, seen_by, pods, belongs_at] = finding;
  return std::tie(check, severity, place, evidence, since, kUnusedField, serial_number, lost_host, reporting_end,
                  also_at, cut_off, command, is_on_ethernet, is_joined);
}

inline auto fields(Error& error) {
  auto& [message, cause] = error;
  return std::tie(message, cause);
}

template <class First, class Second>
auto fields(std::pair<First, Second>& pair) {
  return std::tie(pair.first, pair.second);
}

namespace formats {

inline constexpr int kEncodingVersion = 1;

// Each device is a byte string of its own, as every stored format has it.
template <class List>
inline constexpr bool kIsPacked = std::is_same_v<List, std::vector<Device>>;

class Encoder {
 public:
  // A Time is stored in nanoseconds, with `offset` added.
  explicit Encoder(Duration offset) : offset_(offset) {}

  template <class Value>
  void write(CborWriter& out, const Value& value) const {
    if constexpr (std::is_same_v<Value, UnusedField>) {
      out.null();
    } else if constexpr (std::is_same_v<Value, Time>) {
      out.scalar((value.time_since_epoch() + offset_).count());
    } else if constexpr (std::is_same_v<Value, WallTime>) {
      out.scalar(value.time_since_epoch().count());
    } else if constexpr (std::is_scalar_v<Value>) {
      out.scalar(value);
    } else if constexpr (std::is_same_v<Value, std::string>) {
      out.text(value);
    } else if constexpr (requires { value.has_value(); }) {
      value ? write(out, *value) : out.null();
    } else if constexpr (kIsPacked<Value>) {
      out.array(value.size());
      for (const auto& element : value) {
        CborWriter packed;
        write(packed, element);
        out.bytes(packed.take());
      }
    } else if constexpr (requires { value.begin(); }) {
      out.array(value.size());
      for (const auto& element : value) write(out, element);
    } else {
      std::apply([&](const auto&... members) { write_all(out, members...); }, fields(const_cast<Value&>(value)));
    }
  }

  template <class First, class Second>
  void write(CborWriter& out, const std::pair<const First, Second>& entry) const {
    write_all(out, entry.first, entry.second);
  }

  template <class... Members>
  void write_all(CborWriter& out, const Members&... members) const {
    out.array(sizeof...(members));
    (write(out, members), ...);
  }

 private:
  Duration offset_;
};

class Decoder {
 public:
  // A Time is a count of `unit`, with the clock's offset added. One that lies ahead is read as now.
  Decoder(const Clock& clock, Duration unit) : offset_(clock.unix_offset()), now_(clock.now()), unit_(unit) {}

  // Throws CborError if the next item has another shape.
  template <class Value>
  void read(CborReader& in, Value& value) const {
    if constexpr (std::is_same_v<Value, Time>) {
      value = std::min(now_, Time(in.scalar<Duration::rep>() * unit_ - offset_));
    } else if constexpr (std::is_same_v<Value, WallTime>) {
      value = WallTime(WallTime::duration(in.scalar<WallTime::rep>()));
    } else if constexpr (std::is_scalar_v<Value>) {
      value = in.scalar<Value>();
    } else if constexpr (std::is_same_v<Value, std::string>) {
      value = in.text();
    } else if constexpr (requires { value.has_value(); }) {
      if (!in.skip_null()) read(in, value.emplace());
    } else if constexpr (requires { typename Value::mapped_type; }) {
      for (std::size_t left = in.array(); left > 0; --left) {
        std::pair<typename Value::key_type, typename Value::mapped_type> entry{};
        read(in, entry);
        value.insert(value.end(), std::move(entry));
      }
    } else if constexpr (requires { value.begin(); }) {
      value.resize(in.array());
      for (auto& element : value) {
        if constexpr (kIsPacked<Value>) {
          CborReader packed(in.bytes());
          read(packed, element);
        } else {
          read(in, element);
        }
      }
    } else {
      std::size_t left = in.array();
      const auto read_next = [&](auto& member) {
        if (left == 0) return;
        --left;
        read(in, member);
      };
      std::apply([&](auto&... members) { (read_next(members), ...); }, fields(value));
      if (left > 0) in.skip(left);
    }
  }

  static void read(CborReader& in, const UnusedField& /*unused*/) { in.skip(1); }

 private:
  Duration offset_;
  Time now_;
  Duration unit_;
};

template <class Value>
std::string encode(const Value& value, const Clock& clock = system_clock()) {
  CborWriter out;
  Encoder(clock.unix_offset()).write_all(out, kEncodingVersion, value);
  return out.take();
}

template <class Value>
Result<Value> decode(std::string_view bytes, const Clock& clock = system_clock(), Duration unit = 1ns) {
  try {
    CborReader in(bytes);
    if (in.array() != 2 || in.scalar<int>() != kEncodingVersion)
      return fail("it is in another version of the encoding");
    Value value{};
    Decoder(clock, unit).read(in, value);
    if (!in.has_ended()) return fail("it goes on after its value");
    return value;
  } catch (const CborError& error) {
    return fail("{}", error.what());
  }
}

}  // namespace formats
}  // namespace ibx
