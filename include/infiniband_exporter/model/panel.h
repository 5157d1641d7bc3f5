#pragma once

#include <cstdint>
#include <string>

// The labels on a switch's front panel, which are not the numbers that its ports have in InfiniBand.
namespace ibx {

// The values are stored.
enum class Panel : std::uint8_t {
  numbered,
  twin_cages,        // Quantum-2: cage/port.
  split_twin_cages,  // cage/port/split.
  split_ports,       // Quantum: port/split.
  numbered_quantum,  // Plain numbers, and an inner port as the three before.
};

// The number of ports tells whether they are split.
Panel panel_of(std::uint16_t model, unsigned ports);
// "32/1". Empty where the label is the number, or is not known.
std::string label_on(Panel panel, unsigned port);
// The last port of a Quantum leads to the aggregation node inside it, and has no socket.
bool is_inner_port(Panel panel, unsigned port);

}  // namespace ibx
