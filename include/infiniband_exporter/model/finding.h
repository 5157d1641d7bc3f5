#pragma once

#include <array>
#include <string>
#include <string_view>

#include "infiniband_exporter/model/place.h"

namespace ibx {

enum class Severity : std::uint8_t { info, warning, critical };

inline std::string_view to_string(Severity severity) {
  constexpr std::array<std::string_view, 3> kNames{"info", "warning", "critical"};
  return kNames.at(static_cast<std::size_t>(severity));
}

// Of a verdict. The values are the exit codes, which are Nagios'.
enum class Status : std::uint8_t { ok, warning, critical, unknown };

inline std::string_view to_string(Status status) {
  constexpr std::array<std::string_view, 4> kNames{"ok", "warning", "critical", "unknown"};
  return kNames.at(static_cast<std::size_t>(status));
}

// How a fault can hurt some hosts: at their own link or switch, on a shortest path between them, or as it hurts all.
enum class Exposure : std::uint8_t { direct, path, subnet };

inline std::string_view to_string(Exposure exposure) {
  constexpr std::array<std::string_view, 3> kNames{"direct", "path", "subnet"};
  return kNames.at(static_cast<std::size_t>(exposure));
}

// Why a finding ended. That its check no longer finds it is not a reason.
enum class EndReason : std::uint8_t {
  repaired,    // A reading shows that the place is healthy.
  superseded,  // Another finding now accounts for the place.
  replaced,    // The device, or the cable, was exchanged for another.
  retired,     // The place no longer exists, or is no longer expected to work.
  expired,     // --fabric.forget-after has passed.
  disabled,    // The flags no longer ask for the check, or for what it needs.
};

inline std::string_view to_string(EndReason reason) {
  constexpr std::array<std::string_view, 6> kNames{"repaired", "superseded", "replaced",
                                                   "retired",  "expired",    "disabled"};
  return kNames.at(static_cast<std::size_t>(reason));
}

struct TouchedJob {
  std::string id;
  std::string user;
  Exposure exposure = Exposure::direct;
};

struct Finding {
  std::string check;
  Severity severity = Severity::info;
  Place place{};
  std::string evidence{};
  WallTime since{};

  std::string serial_number{};  // Of the cable there, if known.
  std::string lost_host{};      // Set if it stands for all the links of this host.
  Guid reporting_end = 0;       // The end of the link whose readings show it. 0 if it does not rest on one end.
  std::vector<Guid> also_at{};  // Adapters that it hurts as directly as its place.
  std::vector<TouchedJob> jobs{};
  std::optional<Exposure> exposure{};                   // In a verdict on less than everything.
  std::vector<std::pair<Guid, std::string>> cut_off{};  // The adapters of a dead switch, with their names.
  std::string command{};  // For a shell on this host. It repairs the fault, or shows more of it.

  bool is_on_ethernet = false;
  bool is_joined = false;              // It comes from the answers of other daemons, and no check here has found it.
  std::vector<std::string> seen_by{};  // Hosts whose own findings it stands for.
  std::vector<std::string> pods{};     // That use its adapter, as "NAMESPACE/NAME".
  // For a joined finding of a misplaced cable: the right switch, and its port if that is known.
  std::pair<std::string, std::string> belongs_at{};

  // There is one finding for each check and place.
  using Key = std::pair<std::string, Place::Key>;
  Key key() const { return {check, place.key()}; }

  std::string summary() const;
  std::string brief() const;  // "mlx5_4 is down (Polling)"
};

}  // namespace ibx
