#pragma once

#include "infiniband_exporter/answers/json.h"
#include "infiniband_exporter/model/dump.h"
#include "infiniband_exporter/model/event.h"
#include "infiniband_exporter/model/finding.h"

namespace ibx {

// A name that this release does not know becomes the first of each list.
template <auto... kValues>
struct NamedEnum {
  using Enum = std::common_type_t<decltype(kValues)...>;
  static void to_json(answers::Json& json, Enum value) { json = to_string(value); }
  static void from_json(const answers::Json& json, Enum& value) {
    constexpr std::array kAll{kValues...};
    const auto found = std::ranges::find(kAll, json.get<std::string>(), [](Enum any) { return to_string(any); });
    value = found != kAll.end() ? *found : kAll.front();
  }
};

}  // namespace ibx

template <>
struct nlohmann::adl_serializer<ibx::Status>
    : ibx::NamedEnum<ibx::Status::unknown, ibx::Status::ok, ibx::Status::warning, ibx::Status::critical> {};
template <>
struct nlohmann::adl_serializer<ibx::Severity>
    : ibx::NamedEnum<ibx::Severity::warning, ibx::Severity::info, ibx::Severity::critical> {};

namespace ibx::answers {

inline std::string guid_or_empty(Guid guid) { return guid != 0 ? format_guid(guid) : ""; }

// Of an ibx::Place or an Identity. Empty where the name itself will do.
std::string other_display_name(const auto& device) {
  const std::string shown = display_name(device.name, device.guid, device.has_namesake);
  return device.name.empty() || shown == device.name ? "" : shown;
}

// One port.
struct End {
  static constexpr bool kIsInlined = true;
  static End of(const ibx::Place& place);
  std::string describe() const;  // "leaf0003/63 (label 32/1)"

  std::string guid{};
  std::optional<unsigned> port{};
  std::string name{};
  std::string port_label{};
  std::string display_name{};
  IBX_JSON(guid, port, name)
  IBX_JSON_IF_SET(port_label, display_name)
};

struct Place {
  static constexpr bool kIsInlined = true;
  static Place of(const ibx::Place& place);
  std::string describe_near() const;
  std::string describe_far() const {
    return End{peer_guid, peer_port, peer, peer_port_label, peer_display_name}.describe();
  }

  End near{};
  std::string peer{};
  std::string peer_guid{};
  std::optional<unsigned> peer_port{};
  std::string device{};
  std::string netdev{};
  std::string peer_port_label{};
  std::string peer_display_name{};
  std::string host{};
  IBX_JSON(near, peer, peer_guid, peer_port, device, netdev)
  IBX_JSON_IF_SET(peer_port_label, peer_display_name, host)
};

struct Event {
  static Event of(const ibx::Event& event);

  WallTime time{};
  std::string type{};
  std::string check{};
  Place place{};
  std::string summary{};
  std::vector<std::string> jobs{};
  std::string reason{};
  std::string by{};
  std::vector<std::string> pods{};
  IBX_JSON(time, type, check, place, summary, jobs, reason, by)
  IBX_JSON_IF_SET(pods)
};

// When an exporter was watching.
struct Watched {
  static constexpr bool kIsInlined = true;
  struct Gap {
    WallTime from{};
    WallTime to{};
    IBX_JSON(from, to)
  };
  std::optional<WallTime> watched_since{};
  std::vector<Gap> gaps{};
  IBX_JSON(watched_since, gaps)
};

struct Silence {
  std::string id{};
  std::string match{};
  std::vector<std::string> checks{};
  std::string until{};  // Empty: until further notice.
  std::string comment{};
  std::string by{};
  std::optional<std::size_t> line{};  // Set for an entry of the file.
  IBX_JSON(id, match, checks, until, comment, by, line)
};

struct Finding {
  // What a daemon that watches this one needs, to word the finding anew.
  struct Parts {
    std::string evidence{};
    bool is_member = false;
    bool on_ethernet = false;
    bool peer_is_switch = false;
    IBX_JSON(evidence, is_member, on_ethernet, peer_is_switch)
  };

  bool is_of_a_host() const { return !place.device.empty() || whole_host; }

  std::string check{};
  Severity severity = Severity::info;
  Place place{};
  WallTime since{};
  std::string serial_number{};
  std::string summary{};
  std::string brief{};
  std::string advice{};
  std::vector<std::string> commands{};
  std::optional<std::vector<std::string>> jobs{};
  std::string command{};
  std::string cable_fault{};
  bool lacks_link = false;
  std::vector<End> cut_off{};
  std::vector<std::string> also_at{};
  std::string lost_host{};
  bool whole_host = false;
  std::string exposure{};
  std::optional<Silence> silence{};
  bool folded = false;        // A finding of the whole fleet stands for it.
  std::string faulty_host{};  // The host whose own adapter or cable it is about.
  std::vector<std::string> seen_by{};
  std::optional<Parts> parts{};
  std::vector<std::string> pods{};
  IBX_JSON(check, severity, place, since, serial_number, summary, brief, advice, commands, pods)
  IBX_JSON_IF_SET(jobs, command, cable_fault, lacks_link, cut_off, also_at, lost_host, whole_host, exposure, silence,
                  folded, faulty_host, seen_by, parts)
};

struct Verdict {
  static constexpr bool kIsInlined = true;
  struct Doubt {
    std::string code{};
    std::string message{};
    Place place{};
    IBX_JSON(code, message, place)
  };
  struct Coverage {
    std::string subject{};
    unsigned read = 0;
    unsigned unread = 0;
    unsigned unsupported = 0;
    unsigned switched_off = 0;
    IBX_JSON(subject, read, unread, unsupported, switched_off)
  };
  Status status = Status::unknown;
  bool conclusive = false;
  std::vector<std::string> doubts{};
  std::vector<Doubt> doubt_details{};
  std::vector<Coverage> coverage{};
  std::vector<std::string> not_checked{};
  std::vector<Finding> findings{};
  std::vector<Finding> silenced{};
  IBX_JSON(status, conclusive, doubts, doubt_details, coverage, not_checked, findings, silenced)
};

// Every answer from a dump has this as its member `dump`.
struct Dump {
  static Dump of(const DumpInfo& info) { return {info.file, info.taken_at, info.is_dated ? "dump" : "file"}; }

  std::string file{};
  WallTime taken_at{};
  std::string time_source{};  // "dump", or "file" for the file's own date.
  IBX_JSON(file, taken_at, time_source)
};

// One cable of a daemon's own host.
struct HostPort {
  Place place{};
  bool is_member = false;
  bool is_ethernet = false;
  std::string state{};
  std::string rate{};
  std::vector<std::string> gids{};
  std::string serial_number{};
  std::string part_number{};
  std::string vendor{};
  std::string type{};
  std::optional<double> length_meters{};
  std::optional<double> receive_watts{};  // Of its weakest lane.
  std::optional<std::uint64_t> errors{};
  std::optional<double> transmit_bytes_per_second{};
  std::optional<double> receive_bytes_per_second{};
  IBX_JSON(place, state, rate)
  IBX_JSON_IF_SET(is_member, is_ethernet, gids, serial_number, part_number, vendor, type, length_meters, receive_watts,
                  errors, transmit_bytes_per_second, receive_bytes_per_second)
};

// What some hosts move over RDMA. A figure is null unless it is known for all of their ports that have a link.
struct Traffic {
  struct Rail {
    std::string rail{};
    unsigned ports = 0;
    std::optional<double> transmit_bytes_per_second{};
    std::optional<double> receive_bytes_per_second{};
    std::string remark{};  // "idle" or "lagging", beside the other rails.
    IBX_JSON(rail, ports, transmit_bytes_per_second, receive_bytes_per_second, remark)
  };
  std::optional<double> transmit_bytes_per_second{};
  std::optional<double> receive_bytes_per_second{};
  std::vector<Rail> rails{};
};

// Of /api/v1/findings.
struct Report {
  struct Skip {
    std::string check{};
    std::string reason{};
    std::string code{};
    std::string flag{};
    IBX_JSON(check, reason, code, flag)
  };
  struct PartialSkip {
    std::string check{};
    std::string reason{};
    IBX_JSON(check, reason)
  };
  struct Checked {
    std::optional<std::size_t> switches{};  // These two are null while no fabric is read.
    std::optional<std::size_t> hca_ports{};
    std::size_t local_adapters = 0;
    std::size_t data_ports = 0;
    std::size_t active_data_ports = 0;
    std::size_t hosts = 0;  // Whose daemons it watches.
    IBX_JSON(switches, hca_ports, local_adapters, data_ports, active_data_ports)
    IBX_JSON_IF_SET(hosts)
  };
  struct Neighbor {
    bool is_member = false;
    bool silenced = false;
    Place place{};
    IBX_JSON(is_member, silenced, place)
  };
  // For a daemon that watches this one.
  struct Detail {
    std::string process_id{};
    WallTime started_at{};
    unsigned shard = 0;  // 0 without a fabric.
    unsigned shards = 0;
    std::vector<HostPort> ports{};
    std::vector<Event> events{};
    IBX_JSON(process_id, started_at, shard, shards, ports, events)
  };

  Verdict verdict{};
  std::vector<Skip> skipped{};
  std::vector<PartialSkip> skipped_in_part{};
  std::vector<std::string> notes{};
  Checked checked{};
  std::optional<double> age_seconds{};
  std::string host{};
  std::size_t recent_event_count = 0;
  std::vector<Event> recent_events{};
  std::optional<std::vector<Neighbor>> neighbors{};
  std::optional<Dump> dump{};
  std::string url{};  // Set within a fleet.
  std::vector<std::string> unknown_places{};
  std::optional<Detail> detail{};
  // These three are set in a verdict on some hosts, and are those of Traffic.
  std::optional<double> transmit_bytes_per_second{};
  std::optional<double> receive_bytes_per_second{};
  std::vector<Traffic::Rail> rails{};
  IBX_JSON(verdict, skipped, skipped_in_part, notes, checked, age_seconds, host, recent_event_count, recent_events)
  IBX_JSON_IF_SET(neighbors, dump, url, unknown_places, detail, transmit_bytes_per_second, receive_bytes_per_second,
                  rails)
};

// Of `check` with several daemons.
struct Fleet {
  struct SwitchFailure {
    std::string check{};
    Severity severity = Severity::info;
    std::string name{};
    std::vector<std::string> ports{};
    std::vector<std::string> hosts{};
    WallTime since{};
    std::string summary{};
    std::string advice{};
    IBX_JSON(check, severity, name, ports, hosts, since, summary, advice)
  };
  Status status = Status::unknown;
  std::vector<SwitchFailure> findings{};
  std::vector<Report> hosts{};
  Report joined{};  // All of them as one verdict.
  IBX_JSON(status, findings, hosts, joined)
};

// Of /api/v1/explain.
struct Explanation {
  struct FirstError {
    std::string line{};
    std::optional<std::size_t> line_number{};
    std::string library{};
    std::optional<unsigned> status{};
    std::string host{};
    std::string device{};
    std::string peer{};
    std::string peer_host{};
    std::string local_gid{};
    std::string remote_gid{};
    std::optional<unsigned> peer_lid{};
    std::optional<std::string> file{};  // The command adds it.
    IBX_JSON(line, line_number, library, status, host, device, peer, peer_host, local_gid, remote_gid, peer_lid)
    IBX_JSON_IF_SET(file)
  };
  struct Suspect {
    Place place{};
    std::string serial_number{};
    std::string exposure{};
    std::vector<Finding> findings{};
    std::vector<Event> events{};
    IBX_JSON(place, serial_number, exposure, findings, events)
  };
  std::string cause{};
  std::string confidence{};
  std::string summary{};
  std::string advice{};
  WallTime time{};
  std::string time_source{};
  std::optional<FirstError> first_error{};
  bool has_proof = false;
  std::string own_view{};
  std::vector<Suspect> suspects{};
  Verdict verdict{};
  std::vector<std::string> unplaced_lines{};  // Only where the cause is unknown.
  std::optional<Dump> dump{};
  IBX_JSON(cause, confidence, summary, advice, time, time_source, first_error, has_proof, own_view, suspects, verdict,
           unplaced_lines)
  IBX_JSON_IF_SET(dump)
};

}  // namespace ibx::answers
