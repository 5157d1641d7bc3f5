#pragma once

#include <algorithm>
#include <vector>

namespace ibx {

// The port with this number, of a list that rises. Most lists have one gap at most, so counting from the front or from
// the back spares the search.
template <class Port>
const Port* find_numbered(const std::vector<Port>& ports, unsigned number) {
  if (number - 1 < ports.size() && ports[number - 1].number == number) return &ports[number - 1];
  if (ports.empty()) return nullptr;
  const std::size_t from_back = ports.size() - 1 - (std::size_t{ports.back().number} - number);
  if (from_back < ports.size() && ports[from_back].number == number) return &ports[from_back];
  const auto found =
      std::ranges::lower_bound(ports, number, {}, [](const Port& port) -> unsigned { return port.number; });
  return found != ports.end() && found->number == number ? &*found : nullptr;
}

}  // namespace ibx
