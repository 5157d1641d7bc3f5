#pragma once

#include <algorithm>
#include <vector>

namespace ibx {

// The port with this number, of a list that rises. Most lists count up from 1 without a gap, which spares the search.
template <class Port>
const Port* find_numbered(const std::vector<Port>& ports, unsigned number) {
  if (number - 1 < ports.size() && ports[number - 1].number == number) return &ports[number - 1];
  const auto found =
      std::ranges::lower_bound(ports, number, {}, [](const Port& port) -> unsigned { return port.number; });
  return found != ports.end() && found->number == number ? &*found : nullptr;
}

}  // namespace ibx
