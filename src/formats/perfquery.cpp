#include "infiniband_exporter/formats/perfquery.h"

#include "infiniband_exporter/base/text.h"

namespace ibx::formats {

PerfqueryOutput parse_perfquery(std::string_view text) {
  PerfqueryOutput output;
  std::uint8_t port = 0;  // Whose fields follow; 0 if none's.
  for (std::string_view line : split_lines(text)) {
    if (consume(line, "#")) {  // # Port counters: Lid 2 port 1 (CapMask: 0x1300)
      port = 0;
      for (auto word = next_word(line); !word.empty(); word = next_word(line)) {
        std::string_view rest = line;
        const std::string_view next = next_word(rest);
        const auto number = parse_integer(next.substr(0, next.find(')')));
        if (word == "port" && number && *number <= 255) port = static_cast<std::uint8_t>(*number);
        if (word == "(CapMask:" && number) output.capability_mask = static_cast<std::uint32_t>(*number);
      }
    } else if (const auto colon = line.find(":."); colon != std::string_view::npos && port != 0) {  // Name:.....123
      const auto value = parse_integer(trim(line.substr(line.rfind('.') + 1)));
      if (value) output.ports[port].emplace(line.substr(0, colon), *value);
      output.damaged = output.damaged || !value;
    }
  }
  return output;
}

}  // namespace ibx::formats
