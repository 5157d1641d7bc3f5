#include "infiniband_exporter/state/directives.h"

#include "infiniband_exporter/formats/encoding.h"
#include "infiniband_exporter/state/database.h"
#include "infiniband_exporter/state/directory.h"

namespace ibx::state {

inline auto fields(Directive& directive) {
  auto& [kind, rule, made_at] = directive;
  auto& [match, checks, until, comment, line, id, by] = rule;
  return std::tie(kind, made_at, match, checks, until, comment, id, by);
}

constexpr std::string_view kDirectivePrefix = "directive/";  // In the scope "", which is the whole directory's.

Result<> DirectiveChange::apply_to(Directives& directives) const {
  std::erase_if(directives, [&](const Directive& old) { return old.rule.has_ended(event.time); });
  const auto is_to_end = [&](const Directive& old) {
    return old.kind == Directive::Kind::silence && old.rule.id == ended_id;
  };
  if (!added) return std::erase_if(directives, is_to_end) > 0 ? Result<>() : fail("there is no silence {}", ended_id);
  if (directives.size() >= kMostDirectives)
    return fail("there are {} silences and recent forgets already; end some, and name many places in one",
                kMostDirectives);
  directives.push_back(*added);
  formats::SilenceBudget budget;
  for (const Directive& directive : directives) {
    const bool counts = added->kind == Directive::Kind::silence && directive.kind == added->kind;
    if (auto fits = counts ? budget.add(directive.rule) : Result<>(); !fits) {
      directives.pop_back();
      return fits;
    }
  }
  return {};
}

Directives read_directives(Database& database) {
  Directives directives;
  for (const auto& [key, value] : database.rows("")) {
    if (!key.starts_with(kDirectivePrefix) || !value) continue;
    if (auto directive = formats::decode<Directive>(*value, database.clock()))
      directives.push_back(std::move(*directive));
  }
  std::ranges::sort(directives, {}, &Directive::made_at);
  return directives;
}

Result<Directives> write_directive_change(const std::string& directory, const Clock& clock,
                                          const DirectiveChange& change) {
  Directives directives;
  Result<> applied;
  try {
    Database database(directory, Database::Access::write, clock);
    database.transact([&] {
      const Directives before = directives = read_directives(database);
      if (!(applied = change.apply_to(directives))) return;
      for (const Directive& old : before) {
        if (std::ranges::none_of(directives, [&](const Directive& kept) { return kept.rule.id == old.rule.id; }))
          database.erase("", std::string(kDirectivePrefix) + old.rule.id);
      }
      if (change.added)
        database.put("", std::string(kDirectivePrefix) + change.added->rule.id,
                     formats::encode(*change.added, database.clock()));
      database.add("", change.event);
    });
    Directory(directory).hand_over(Database::path_in(directory));
  } catch (const std::exception& exception) {
    return fail(Error::Cause::unavailable, "cannot write {}: {}", Database::path_in(directory), exception.what());
  }
  return applied.map([&] { return std::move(directives); });
}

}  // namespace ibx::state
