#pragma once

#include <functional>
#include <map>
#include <optional>

#include "infiniband_exporter/mad/request.h"

namespace ibx::mad {

// The M_Keys of a fabric, as its manager's files give them.
struct PortKeys {
  std::uint64_t for_all = 0;
  std::map<Guid, std::uint64_t> by_port{};  // Empty if all ports have one key.
  std::map<PortId, Guid> neighbors{};       // The port at the far end of each cable.
};

// Gives each SMP the key of the port that it is for. A wrong key makes that port send a trap and start its lease
// timer, so a key that a port has refused is withheld from it. Only the MAD engine's thread may use it.
class Keyring {
 public:
  struct Source {
    std::function<std::optional<PortKeys>()> news;  // The keys, at first and whenever they have changed.
    std::function<Guid(const LocalPort&)> guid_of;
  };

  explicit Keyring(Source source, const Clock& clock = system_clock()) : source_(std::move(source)), clock_(clock) {}

  // None if the SMP must not be sent.
  std::optional<std::uint64_t> key_for(const Request& request, const LocalPort& from);

  void note_answer(const Request& request, const LocalPort& from);
  // The port ignored this SMP, and is known to be alive. A dead port counts no violations, and may be asked on.
  void note_refusal(const Request& request, const LocalPort& from);

 private:
  // How a port has taken its key.
  struct Trial {
    std::uint64_t key = 0;
    bool has_worked = false;
    unsigned refusals = 0;
    Time withheld_until{};
  };

  Trial& trial_of(const Request& request, const LocalPort& from);
  Guid follow(std::span<const std::uint8_t> route, const LocalPort& from);

  Source source_;
  const Clock& clock_;
  PortKeys keys_;
  Time next_look_{};
  std::pair<LocalPort, Guid> local_{};
  std::map<Guid, Trial> trials_;
};

}  // namespace ibx::mad
