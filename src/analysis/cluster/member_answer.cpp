#include "infiniband_exporter/analysis/cluster/member_answer.h"

#include <cmath>

#include "infiniband_exporter/analysis/checks/table.h"
#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/state/links.h"

namespace ibx::analysis {
namespace {

constexpr std::size_t kMostEventsOfAnAnswer = 200;

std::string bounded(std::string_view text, std::size_t length = 128) { return valid_utf8(text.substr(0, length)); }

template <class Entry>
std::span<const Entry> first_of(const std::vector<Entry>& list, std::size_t most) {
  return std::span(list).first(std::min(most, list.size()));
}

// The ids of jobs, or the names of pods.
std::vector<std::string> users_from(const std::vector<std::string>& given, bool are_pods) {
  constexpr std::size_t kMostUsers = 64;
  constexpr std::size_t kLongestName = 320;
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("-./?").find(static_cast<char>(letter)) != std::string::npos;
  };
  std::vector<std::string> users;
  std::ranges::copy_if(first_of(given, kMostUsers), std::back_inserter(users), [&](const std::string& name) {
    return !name.empty() && name.size() <= kLongestName && std::ranges::all_of(name, is_plain) &&
           std::ranges::count(name, '/') == (are_pods ? 1 : 0);
  });
  return users;
}

Guid guid_from(const std::string& text) { return parse_hex(text).value_or(0); }

Place place_from(const answers::Place& given) {
  const auto port = [](std::optional<unsigned> number) { return number <= 255U ? number : std::nullopt; };
  return {.guid = guid_from(given.near.guid),
          .port = port(given.near.port),
          .name = bounded(given.near.name),
          .peer_guid = guid_from(given.peer_guid),
          .peer_port = port(given.peer_port),
          .peer = bounded(given.peer),
          .device = bounded(given.device, 64),
          .netdev = bounded(given.netdev, 32),
          .port_label = bounded(given.near.port_label, 32),
          .peer_port_label = bounded(given.peer_port_label, 64),
          .has_namesake = given.near.display_name.ends_with(')'),
          .peer_has_namesake = given.peer_display_name.ends_with(')')};
}

// A command that it suggests is left out: an operator would run it.
Finding finding_from(const answers::Finding& given) {
  constexpr std::size_t kMostAdapters = 512;
  const answers::Finding::Parts parts = given.parts.value_or(answers::Finding::Parts{given.brief});
  Finding finding{.check = given.check,
                  .severity = given.severity,
                  .place = place_from(given.place),
                  .evidence = bounded(parts.evidence, 600),
                  .since = given.since,
                  .serial_number = bounded(given.serial_number, 32),
                  .lost_host = bounded(given.lost_host),
                  .is_on_ethernet = parts.on_ethernet,
                  .is_joined = true};
  finding.place.is_member = parts.is_member;
  finding.place.peer_is_switch = parts.peer_is_switch;
  finding.place.is_whole_host = given.whole_host;
  for (const std::string& id : users_from(given.jobs.value_or(std::vector<std::string>()), false))
    finding.jobs.push_back({id, ""});
  finding.pods = users_from(given.pods, true);
  for (const std::string& guid : first_of(given.also_at, kMostAdapters)) finding.also_at.push_back(guid_from(guid));
  for (const answers::End& end : first_of(given.cut_off, kMostAdapters))
    finding.cut_off.emplace_back(guid_from(end.guid), bounded(end.name));
  return finding;
}

formats::SilenceRule rule_from(const answers::Silence& given) {
  formats::SilenceRule rule{
      .match = bounded(given.match), .comment = bounded(given.comment, 300), .by = bounded(given.by)};
  if (const auto until = parse_moment(given.until, {})) rule.until = *until;
  return rule;
}

state::MemberPort port_from(const answers::HostPort& given) {
  const auto figure = [](std::optional<double> value) { return value >= 0.0 && value < 1e6 ? value : std::nullopt; };
  state::MemberPort port{place_from(given.place),
                         given.is_ethernet,
                         given.state == "up",
                         bounded(given.rate, 32),
                         {},
                         bounded(given.serial_number, 32),
                         bounded(given.part_number, 32),
                         bounded(given.vendor, 32),
                         bounded(given.type, 32),
                         figure(given.length_meters),
                         figure(given.receive_watts),
                         given.errors};
  port.place.is_member = given.is_member;
  const auto rate = [](std::optional<double> value) { return value >= 0.0 && value < 1e12 ? value : std::nullopt; };
  port.traffic = {rate(given.transmit_bytes_per_second), rate(given.receive_bytes_per_second)};
  for (const std::string& gid : first_of(given.gids, 8)) port.gids.push_back(bounded(gid, 48));
  return port;
}

answers::HostPort own_port_answer(const state::World& world, const state::Link& link) {
  const state::OwnPort& own = link.own();
  state::MemberPort port{world.with_neighbor(own.place()), own.is_ethernet(), own.has_link()};
  if (port.place.guid == 0) port.place.guid = own.record->guid;
  const auto speed = own.has_link() ? own.port->bytes_per_second_of(own.member_name()) : std::nullopt;
  if (speed) port.rate = host::format_rate(*speed);
  for (const host::Gid& gid : own.is_ethernet() ? std::span(own.port->gids) : std::span<const host::Gid>()) {
    if (std::ranges::count(port.gids, gid.address) == 0) port.gids.push_back(gid.address);
  }
  if (const state::ModuleRecord* module = link.near().module()) {
    port.serial_number = module->last_serial_number;
    port.part_number = module->part_number;
    port.vendor = module->vendor;
    port.meters = module->meters;
    port.type = to_string(module->type);
    if (const std::vector<double> watts = module->receive_watts.values_in_use(); module->is_current && !watts.empty())
      port.weakest_watts = std::ranges::min(watts);
  }
  if (link.has_counters()) port.errors = link.near().errors();
  port.traffic = {own.record->link.sent_bytes_per_second(), own.record->link.received_bytes_per_second()};
  return answer_of(port);
}

void add_parts(const Finding& finding, answers::Finding& answer) {
  answer.parts = {finding.evidence, finding.place.is_member, finding.is_on_ethernet, finding.place.peer_is_switch};
}

}  // namespace

answers::HostPort answer_of(const state::MemberPort& port) {
  return {answers::Place::of(port.place),
          port.place.is_member,
          port.is_ethernet,
          port.is_up ? "up" : "down",
          port.rate,
          port.gids,
          port.serial_number,
          port.part_number,
          port.vendor,
          port.type,
          port.meters,
          port.weakest_watts,
          port.errors,
          port.traffic.transmit,
          port.traffic.receive};
}

void add_detail(const state::World& world, const Verdict& verdict, std::span<const Event> events,
                answers::Report& answer) {
  for (std::size_t at = 0; at < verdict.findings.size(); ++at)
    add_parts(verdict.findings[at], answer.verdict.findings[at]);
  for (std::size_t at = 0; at < verdict.silenced.size(); ++at)
    add_parts(verdict.silenced[at].finding, answer.verdict.silenced[at]);
  answers::Report::Detail& detail = answer.detail.emplace(answers::Report::Detail());
  if (world.topology) {
    detail.shard = world.watch.shard.number;
    detail.shards = world.watch.shard.count;
  }
  for (const state::Link& link : state::LinkTable(world, /*with_fabric=*/false).own()) {
    const state::OwnPort& own = link.own();
    const bool is_whole_bond = own.port != nullptr && own.port->bond && own.member == nullptr;
    if (own.record->is_needed && !is_whole_bond) detail.ports.push_back(own_port_answer(world, link));
  }
  for (const Event& event : events.first(std::min(events.size(), kMostEventsOfAnAnswer)))
    detail.events.push_back(answers::Event::of(event));
}

MemberAnswer read_member_answer(const answers::Report& answer, bool may_be_large) {
  constexpr std::size_t kMostDoubts = 20;
  constexpr std::size_t kMostPorts = 64;
  const std::size_t most_findings = may_be_large ? 100'000 : 100;
  const answers::Verdict& verdict = answer.verdict;
  MemberAnswer member{bounded(answer.host)};
  state::MemberReport& report = member.report;
  const auto add_doubt = [&](std::string message) {
    report.doubts.push_back({std::string(to_string(DoubtCode::host_unread)), std::move(message)});
  };

  for (const answers::Verdict::Doubt& doubt : first_of(verdict.doubt_details, kMostDoubts))
    report.doubts.push_back({bounded(doubt.code), bounded(doubt.message, 600)});
  for (const answers::Finding& finding : first_of(verdict.findings, most_findings)) {
    if (find_check(finding.check) != nullptr) report.findings.push_back(finding_from(finding));
  }
  if (report.findings.size() < verdict.findings.size())
    add_doubt("it has findings that this release does not know, or too many");
  if (report.doubts.empty() && (!verdict.conclusive || (verdict.status != Status::ok && report.findings.empty())))
    add_doubt("it does not say that all is well, nor why");
  for (const answers::Finding& finding : first_of(verdict.silenced, most_findings)) {
    if (find_check(finding.check) != nullptr && finding.silence)
      report.silenced.emplace_back(finding_from(finding), rule_from(*finding.silence));
  }
  for (const answers::Verdict::Coverage& row : verdict.coverage) {
    const auto* subject = std::ranges::find(kSubjects, row.subject, &SubjectInfo::name);
    const auto limit = [&](unsigned count) { return std::min(count, may_be_large ? 1'000'000U : 256U); };
    if (subject != kSubjects.end())
      report.coverage.at(static_cast<std::size_t>(subject->subject)) = {
          limit(row.read), limit(row.unread), limit(row.unsupported), limit(row.switched_off)};
  }
  if (!answer.detail) return member;

  const answers::Report::Detail& detail = *answer.detail;
  report.process_id = bounded(detail.process_id, 32);
  report.started_at = detail.started_at;
  if (detail.shard >= 1 && detail.shard <= detail.shards) report.shard = Shard{detail.shard, detail.shards};
  for (const answers::HostPort& port : first_of(detail.ports, kMostPorts)) {
    if (!port.place.device.empty()) report.ports.push_back(port_from(port));
  }
  for (const answers::Event& event : first_of(detail.events, kMostEventsOfAnAnswer)) {
    member.events.push_back({.time = event.time,
                             .type = bounded(event.type, 32),
                             .check = bounded(event.check, 64),
                             .place = place_from(event.place),
                             .summary = bounded(event.summary, 600),
                             .jobs = users_from(event.jobs, false),
                             .reason = bounded(event.reason, 32),
                             .pods = users_from(event.pods, true)});
  }
  return member;
}

}  // namespace ibx::analysis
