#include "infiniband_exporter/api/directives.h"

#include <random>

#include "infiniband_exporter/analysis/checks.h"
#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::api {
namespace {

using formats::SilenceRule;
using state::Directive;

constexpr std::size_t kLongestText = 4096;
constexpr std::chrono::hours kUsualSilence = 4h;
// A process that first runs later than this has no use for it.
constexpr std::chrono::hours kLifeOfAForget = 7 * 24h;

Json rule_json(const SilenceRule& rule) {
  return {{"id", rule.id},
          {"match", rule.match},
          {"checks", rule.checks},
          {"until", rule.until ? format_rfc3339(*rule.until) : ""},
          {"comment", rule.comment},
          {"by", rule.by},
          {"line", rule.id.empty() ? Json(rule.line) : Json()}};
}

// An event has one place, so one for several devices has none.
Place place_meant(const formats::Places& places, const std::vector<formats::KnownDevice>& devices) {
  const auto& entries = places.entries();
  std::vector<Place> ends;
  for (const auto& [guid, port] : entries.size() <= 2 ? entries : std::decay_t<decltype(entries)>()) {
    const auto device =
        std::ranges::find(devices, guid, [](const formats::KnownDevice& known) { return known.identity.guid; });
    ends.push_back(port ? place_of(device->identity, *port) : place_of(device->identity));
  }
  if (ends.size() == 2)
    std::tie(ends[0].peer_guid, ends[0].peer_port, ends[0].peer) = std::tie(ends[1].guid, ends[1].port, ends[1].name);
  return ends.empty() ? Place() : ends.front();
}

Event event_by(const Operator& who, std::string_view type, const SilenceRule& rule, const std::string& deed) {
  const auto places = formats::Places::parse_some(rule.match, formats::NameIndex(who.devices));
  return {.time = who.clock.wall(who.clock.now()),
          .type = std::string(type),
          .place = places ? place_meant(*places, who.devices) : Place(),
          .summary = fmt::format("{} {}{}{}", who.name, deed, rule.comment.empty() ? "" : ": ", rule.comment),
          .by = who.name};
}

std::string describe_subject(const SilenceRule& rule) {
  if (rule.match.empty()) return join(rule.checks, ", ") + " everywhere";
  return rule.checks.empty() ? rule.match : fmt::format("{} at {}", join(rule.checks, ", "), rule.match);
}

// A name that matches nothing is refused, since it is most likely mistyped.
Result<SilenceRule> make_rule(const Operator& who, const SilenceRequest& request) {
  SilenceRule rule{.id = fmt::format("{:08x}", std::random_device()()), .by = who.name};
  const auto is_check = [](std::string_view name) { return analysis::find_check(name) != nullptr; };
  const std::map<std::string, std::string_view> texts{
      {"match", request.match}, {"checks", request.checks}, {"until", request.until}, {"comment", request.comment}};
  for (const auto& [key, text] : texts) {
    if (text.size() > kLongestText) return fail("{}: it has more than {} bytes", key, kLongestText);
    if (trim(text).empty()) continue;
    if (const auto taken = formats::set_silence_key(key, std::string(trim(text)), is_check, rule); !taken)
      return fail("{}: {}", key, taken.error().message);
  }
  if (rule.match.empty()) return rule;
  return formats::Places::parse(rule.match, formats::NameIndex(who.devices))
      .map([&](const formats::Places& /*places*/) { return rule; });
}

}  // namespace

std::string silences_json(const std::vector<SilenceRule>& rules, WallTime now) {
  Json list = Json::array();
  for (const SilenceRule& rule : rules) {
    if (!rule.has_ended(now)) list.push_back(rule_json(rule));
  }
  return dump(Json::object({{"silences", list}})) + '\n';
}

Result<std::string> add_silence(const Operator& who, const SilenceRequest& request) {
  const WallTime now = who.clock.wall(who.clock.now());
  auto rule = make_rule(who, request);
  if (!rule) return fail(rule.error());
  if (rule->match.empty() && rule->checks.empty()) return fail("a silence needs places, or checks");
  if (rule->comment.empty()) return fail("a silence needs a comment that says why, such as a ticket's number");
  if (rule->until && !request.duration.empty()) return fail("for and until exclude each other");
  const auto duration = request.duration.empty() ? kUsualSilence : parse_age(to_lower(trim(request.duration)));
  if (!duration) return fail("for: \"{}\" is not a duration such as 30m, 4h or 7d", request.duration);
  if (!rule->until) rule->until = now + std::chrono::floor<WallTime::duration>(*duration);
  if (rule->has_ended(now)) return fail("the silence would have ended already");
  const std::string deed = fmt::format(
      "silenced {} for {}", describe_subject(*rule),
      format_duration(std::min(*rule->until - now, std::chrono::floor<WallTime::duration>(kLongestDuration))));
  return who
      .change({Directive{Directive::Kind::silence, *rule, who.clock.now()}, "",
               event_by(who, event_type::kSilenceAdded, *rule, deed)})
      .map([&] { return silences_json({*rule}, now); });
}

Result<std::string> end_silence(const Operator& who, const std::vector<SilenceRule>& rules, std::string_view id) {
  const auto rule = std::ranges::find(rules, to_lower(trim(id)), &SilenceRule::id);
  if (rule == rules.end() || rule->id.empty())
    return fail("there is no silence \"{}\"; one of the file is ended in the file", id);
  return who
      .change({std::nullopt, rule->id,
               event_by(who, event_type::kSilenceEnded, *rule, "ended the silence of " + describe_subject(*rule))})
      .map([&] { return dump(Json::object({{"ended", rule_json(*rule)}})) + '\n'; });
}

Result<std::string> forget_places(const Operator& who, const std::string& match, const std::string& comment) {
  auto rule = make_rule(who, {.match = match, .comment = comment});
  if (!rule) return fail(rule.error());
  if (rule->match.empty()) return fail("no place is named");
  const Event event = event_by(who, event_type::kPlaceForgotten, *rule, "said to forget " + rule->match);
  rule->until = event.time + kLifeOfAForget;
  return who.change({Directive{Directive::Kind::forget, *rule, who.clock.now()}, "", event}).map([&] {
    return dump({{"forgotten", rule->match}, {"by", who.name}}) + '\n';
  });
}

}  // namespace ibx::api
