#pragma once

#include <array>
#include <string>
#include <string_view>

#include "infiniband_exporter/model/place.h"

namespace ibx {

namespace event_type {
inline constexpr std::string_view kExporterStarted = "exporter_started";
inline constexpr std::string_view kLinkDown = "link_down";
inline constexpr std::string_view kLinkUp = "link_up";
inline constexpr std::string_view kLinkBounced = "link_bounced";
inline constexpr std::string_view kLinkRateChanged = "link_rate_changed";
inline constexpr std::string_view kDeviceVanished = "device_vanished";
inline constexpr std::string_view kDeviceReturned = "device_returned";
inline constexpr std::string_view kDeviceReplaced = "device_replaced";
inline constexpr std::string_view kSmChanged = "sm_changed";
inline constexpr std::string_view kCableChanged = "cable_changed";
inline constexpr std::string_view kFindingRaised = "finding_raised";
inline constexpr std::string_view kFindingCleared = "finding_cleared";

inline constexpr std::array kAll{kExporterStarted, kLinkDown,       kLinkUp,         kLinkBounced,
                                 kLinkRateChanged, kDeviceVanished, kDeviceReturned, kDeviceReplaced,
                                 kSmChanged,       kCableChanged,   kFindingRaised,  kFindingCleared};

// What an operator did. A command can write these without the daemon, so no metric counts them.
inline constexpr std::string_view kSilenceAdded = "silence_added";
inline constexpr std::string_view kSilenceEnded = "silence_ended";
inline constexpr std::string_view kPlaceForgotten = "place_forgotten";
inline constexpr std::array kOfOperators{kSilenceAdded, kSilenceEnded, kPlaceForgotten};

// Only `diff` reports these. On a watched fabric each boot of a host would bring some.
inline constexpr std::string_view kDeviceAdded = "device_added";
inline constexpr std::string_view kDeviceRenamed = "device_renamed";
inline constexpr std::string_view kFirmwareChanged = "firmware_changed";
inline constexpr std::string_view kCounterRose = "counter_rose";
inline constexpr std::string_view kCounterReset = "counter_reset";

inline bool is_of_link(std::string_view type) {
  return type == kLinkDown || type == kLinkUp || type == kLinkBounced || type == kLinkRateChanged;
}
}  // namespace event_type

struct Event {
  WallTime time{};
  std::string type{};  // Text, so that a type of a later release is still shown.
  std::string check{};
  Place place{};
  std::string summary{};
  std::vector<std::string> jobs{};  // The ids of those that it could hurt.
  std::string reason{};             // Of finding_cleared: the name of an EndReason.
  std::string by{};                 // The operator who did it.
  std::vector<std::string> pods{};  // That used its adapter, as "NAMESPACE/NAME".
};

}  // namespace ibx
