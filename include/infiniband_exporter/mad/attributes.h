#pragma once

#include <infiniband/mad.h>

#include <cstdint>

#include "infiniband_exporter/model/reading.h"

// Decoders for management attributes. Each takes the attribute's bytes, whatever they hold.
namespace ibx::mad {

inline std::uint32_t field(const std::uint8_t* data, MAD_FIELDS name) {
  return mad_get_field(const_cast<std::uint8_t*>(data), 0, name);
}

inline std::uint64_t field64(const std::uint8_t* data, MAD_FIELDS name) {
  return mad_get_field64(const_cast<std::uint8_t*>(data), 0, name);
}

PortState decode_port_state(const std::uint8_t* port_info);

// `management_info` is the PortInfo that holds the capability masks: port 0's on a switch, else the port's own.
// `vendor_info` is Mellanox's extended PortInfo, all zeros if there is none.
Port decode_port(std::uint8_t number, const std::uint8_t* port_info, const std::uint8_t* management_info,
                 const std::uint8_t* vendor_info);

// Fills in the LID, the LMC and what the capability masks say.
void decode_management_port(const std::uint8_t* management_info, Device& device);

// The LID and the port at the far end of a LinkRecord.
inline std::pair<Lid, std::uint8_t> decode_link_record(const std::uint8_t* record) {
  return {static_cast<Lid>(record[4] << 8U | record[5]), record[3]};
}

// Type, GUIDs and description.
Identity decode_identity(const std::uint8_t* node_info, const char* description);
std::string decode_description(const void* description);

// Which attribute feeds each base counter on one device.
struct Capabilities {
  CounterSet wide = 0;         // From PortCountersExtended.
  CounterSet narrow = 0;       // From PortCounters.
  CounterSet also_narrow = 0;  // Wide ones that PortCounters has too. The two can disagree.
  bool sums_ports = false;     // PortCounters can be asked for all ports at once.
  bool reed_solomon = false;

  static Capabilities from_masks(std::uint32_t mask, std::uint32_t mask2);
  static Capabilities from_class_port_info(const std::uint8_t* info);

  // For a device that refuses the PortCountersExtended which it advertises.
  Capabilities without_wide_counters() const;

 private:
  std::uint32_t mask_ = 0;
};

enum class Layout : std::uint8_t { narrow, wide };  // Which of a Counter's two fields to read.

void decode_counters(const std::uint8_t* data, CounterSet wanted, Layout layout, PortReading& port);

// How a port's FEC counters are laid out, by its PortInfoExtended; none if it has no FEC, or a mode unknown here.
std::optional<Layout> decode_fec_layout(const std::uint8_t* port_info_extended);

}  // namespace ibx::mad
