#pragma once

#include <string>
#include <vector>

#include "infiniband_exporter/mad/service.h"

namespace ibx::sources {

// One reply as a device gave it, for a bug report. It has no header, and so none of our keys.
struct RawReply {
  // Bytes that tell whose device it is.
  struct Private {
    enum class Kind : std::uint8_t { guid, text };

    Kind kind;
    std::size_t at;
    std::size_t length = sizeof(Guid);
  };

  DeviceIndex device = 0;
  std::string attribute{};
  unsigned port = 0;
  mad::Reply::Outcome outcome{};
  std::vector<std::uint8_t> bytes{};  // With the device's own keys set to zero.
  std::vector<Private> private_parts{};
};

// The first device of each type and model that has a LID and a link.
std::vector<DeviceIndex> one_of_each_model(const Topology& topology);

// Every standard attribute that the exporter reads, of the first linked port of each of these devices.
Result<std::vector<RawReply>> sample_replies(mad::Service& service, const Topology& topology);

}  // namespace ibx::sources
