#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "infiniband_exporter/model/topology.h"

namespace ibx::formats {

struct BadLine {
  std::size_t number = 0;  // From 1.
  std::string problem;
};

struct ParsedTopology {
  Topology topology;  // Finished, without names. A port with a peer is active; any other is down.
  std::vector<BadLine> bad_lines;
};

// Reads the output of `ibnetdiscover`, with or without --ports. What stands before the first record and after the
// last (a banner, a prompt) is ignored. A width or speed that is not known costs only that port's rate.
ParsedTopology parse_topology(std::string_view text);

// The requests whose failure ibnetdiscover reports on its standard error, and that leave a hole in its output.
unsigned count_failed_requests(std::string_view text);

}  // namespace ibx::formats
