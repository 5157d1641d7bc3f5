#pragma once

#include "infiniband_exporter/formats/silences.h"
#include "infiniband_exporter/model/event.h"

// What operators have told the exporter with `silence` and `forget`. Any process may write these to the state
// directory, and every process that watches follows them.
namespace ibx::state {

class Database;

struct Directive {
  enum class Kind : std::uint8_t { silence, forget };

  Kind kind = Kind::silence;
  formats::SilenceRule
      rule{};  // Of a forget, the places and who said so. It ends when every process has had time for it.
  Time made_at{};
};
using Directives = std::vector<Directive>;

struct DirectiveChange {
  static constexpr std::size_t kMostDirectives = 1000;

  // Also drops those that have ended. Fails if there would be too many, or if there is none to end.
  Result<> apply_to(Directives& directives) const;

  std::optional<Directive> added{};
  std::string ended_id{};
  Event event{};
};

// Oldest first. A damaged one is left out, so what it silenced alarms again.
Directives read_directives(Database& database);
// Writes the change and its event in one transaction, and returns all directives after it.
Result<Directives> write_directive_change(const std::string& directory, const Clock& clock,
                                          const DirectiveChange& change);

}  // namespace ibx::state
