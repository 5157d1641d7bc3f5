#pragma once

#include <span>

#include "infiniband_exporter/formats/silences.h"
#include "infiniband_exporter/model/event.h"

// What operators have told the exporter with `silence` and `forget`. Any process may write these to the state
// directory, and every process that watches follows them.
namespace ibx::state {

class Database;
struct World;

struct OperatorAction {
  enum class Kind : std::uint8_t { silence, forget };

  bool is_for(const World& world) const;
  bool repeats(const OperatorAction& other) const;  // Both silence the same checks at the same places.

  Kind kind = Kind::silence;
  formats::SilenceRule
      rule{};  // Of a forget, the places and who said so. It ends when every process has had time for it.
  Time made_at{};
  std::vector<Guid> fabric{};  // Some devices of the fabrics that it is for. Empty: it holds everywhere.
};
using OperatorActions = std::vector<OperatorAction>;

struct ActionChange {
  static constexpr std::size_t kMostActions = 1000;

  // Also drops those that have ended. Fails if there would be too many, or if there is none to end.
  Result<> apply_to(OperatorActions& actions) const;

  std::optional<OperatorAction> added{};
  std::string ended_id{};
  Event event{};
};

// The `fabric` of an action at these places. Fails if one of them means a switch or a LID in each of several fabrics.
Result<std::vector<Guid>> find_fabrics_meant(const std::string& match,
                                             std::span<const std::shared_ptr<const World>> worlds);

// Oldest first. A damaged one is left out, so what it silenced alarms again.
OperatorActions read_actions(Database& database);
// Writes the change and its event in one transaction, and returns all actions after it.
Result<OperatorActions> write_action_change(const std::string& directory, const Clock& clock,
                                            const ActionChange& change);

}  // namespace ibx::state
