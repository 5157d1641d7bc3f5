#include "infiniband_exporter/analysis/timeline/link_list.h"
#include "infiniband_exporter/questions/answers.h"
#include "infiniband_exporter/questions/cable.h"
#include "infiniband_exporter/questions/directory.h"
#include "infiniband_exporter/questions/paging.h"
#include "infiniband_exporter/questions/phrases.h"

namespace ibx::app {
namespace {

struct LinkFigures {
  static constexpr bool kIsInlined = true;
  std::optional<std::uint64_t> downs{};  // These three are null for a link whose counters were never read.
  std::optional<std::uint64_t> reboot_downs{};
  std::optional<std::uint64_t> errors{};
  std::optional<double> symbol_ber{};
  std::optional<double> receive_dbm_first{};
  std::optional<double> receive_dbm_last{};
  std::optional<double> celsius{};
  std::optional<double> load{};
  std::optional<double> wait{};
  std::vector<std::string> jobs{};
  IBX_JSON(downs, reboot_downs, errors, symbol_ber, receive_dbm_first, receive_dbm_last, celsius, load, wait, jobs)
};

struct LinkPeriod {
  WallTime time{};
  std::int64_t hours = 0;
  LinkFigures figures{};
  IBX_JSON(time, hours, figures)
};

struct LinkAnswer {
  struct Earlier {
    std::string serial_number{};
    answers::Place place{};
    LinkFigures figures{};
    IBX_JSON(serial_number, place, figures)
  };
  answers::Place place{};
  LinkFigures figures{};
  std::optional<double> days_to_limit{};
  std::string serial_number{};
  std::string part_number{};
  std::string state{};
  bool errors_are_stuck = false;
  std::optional<unsigned> planes{};  // These two are set on XDR, where the figures are those of the worst plane.
  std::optional<unsigned> planes_up{};
  // The rest is what a vendor's ticket needs, and is set for an only link.
  std::optional<std::vector<LinkPeriod>> history{};
  std::optional<std::vector<Earlier>> earlier{};
  std::optional<std::string> fault_follows{};
  std::optional<std::vector<answers::Event>> events{};
  std::optional<std::string> type{};
  std::optional<std::optional<double>> length_meters{};
  std::optional<std::string> rate{};
  std::vector<CableAnswer::End> ends{};
  IBX_JSON(place, figures, days_to_limit, serial_number, part_number, state, errors_are_stuck)
  IBX_JSON_IF_SET(planes, planes_up, history, earlier, fault_follows, events, type, length_meters, rate, ends)
};

struct LinksAnswer {
  std::vector<LinkAnswer> links{};
  std::size_t total = 0;
  WallTime since{};
  answers::Watched watched{};
  IBX_JSON(links, total, since, watched)
};

std::optional<double> rounded_to(double parts, std::optional<double> value) {
  return value ? std::optional(std::round(*value * parts) / parts) : std::nullopt;
}

LinkFigures figures_of(const state::LinkValues& values) {
  return {values.downs_without_reboots(),
          std::min(values.reboot_downs, values.downs),
          values.errors,
          values.symbol_ber,
          rounded_to(1000, values.first_dbm),
          rounded_to(1000, values.last_dbm),
          rounded_to(1000, values.celsius),
          rounded_to(1000, std::min(values.load, std::optional(1.0))),
          rounded_to(1000, values.wait),
          values.jobs};
}

LinkPeriod period_of(const state::LinkRecords::Period& period, const Clock& clock) {
  return {std::chrono::round<std::chrono::seconds>(clock.wall(period.start)), period.length.count(),
          figures_of(period.values)};
}

LinkAnswer link_answer(const analysis::LinkEntry& entry) {
  LinkAnswer link{answers::Place::of(entry.now.place),
                  figures_of(entry.now.values),
                  rounded_to(10, entry.days_to_limit),
                  entry.now.serial_number,
                  entry.now.part_number,
                  std::string(entry.state()),
                  entry.errors_are_stuck};
  if (!entry.is_counted) link.figures.downs = link.figures.reboot_downs = link.figures.errors = std::nullopt;
  return link;
}

// For many links in one pass over the records.
void add_histories(std::span<const analysis::LinkEntry* const> entries, Time since, state::Database& database,
                   const Clock& clock, std::vector<LinkAnswer>& links) {
  std::vector<std::int64_t> ids;
  std::map<std::int64_t, std::vector<LinkPeriod>*> histories;
  for (std::size_t index = 0; index < entries.size(); ++index) {
    std::vector<LinkPeriod>& history = links[index].history.emplace();
    for (const state::LinkRecord* record : entries[index]->records) histories[ids.emplace_back(record->id)] = &history;
  }
  state::LinkRecords(database).for_each_period_of(ids, since, [&](const state::LinkRecords::Period& period) {
    histories.at(period.link)->push_back(period_of(period, clock));
  });
}

void add_details(const analysis::LinkEntry& entry, const analysis::LinkDetails& details, const Clock& clock,
                 LinkAnswer& link) {
  link.history.emplace();
  for (const state::LinkRecords::Period& period : details.periods) link.history->push_back(period_of(period, clock));
  link.earlier.emplace();
  for (const auto& [record, values] : details.earlier)
    link.earlier->push_back({record->serial_number, answers::Place::of(record->place), figures_of(values)});
  link.fault_follows = details.fault_follows;
  if (!entry.has_cable()) return;
  const bool is_remembered =
      entry.link->is_on_fabric() ? !entry.world->fabric_is_current() : entry.link->own().port == nullptr;
  const CableAnswer cable = CableAnswer::of(*entry.world, *entry.link, /*with_last_known=*/is_remembered);
  link.type = cable.type;
  link.length_meters.emplace(cable.length_meters);
  link.rate = cable.rate;
  link.state = cable.state;
  link.ends = {cable.ends.begin(), cable.ends.end()};
}

Result<> add_events(const analysis::LinkEntry& entry, const analysis::RecordSource& past, WallTime since,
                    LinkAnswer& link) {
  constexpr std::size_t kMostEvents = 200;
  std::set<Place::Key> ports{entry.now.place.key(), entry.now.place.far_end().key()};
  for (const state::LinkRecord* record : entry.records) ports.insert(record->place.key());
  const auto is_here = [&](const Place& place) { return place.port && ports.contains(place.key()); };
  return past.events({.since = since, .matches = is_here}).map([&](const state::EventList& list) {
    const auto latest = std::span(list.events).last(std::min(kMostEvents, list.events.size()));
    std::ranges::transform(latest, std::back_inserter(link.events.emplace()), answers::Event::of);
  });
}

Result<Paging> paging_of_links(Parameters filter) {
  constexpr std::size_t kMostHistories = 100;
  const auto worst = filter["worst"].empty() ? SIZE_MAX : parse_decimal(trim(filter["worst"]));
  if (!worst || *worst == 0) return fail("worst: \"{}\" is not a number such as 10", filter["worst"]);
  if (!filter["history"].empty() && *worst > kMostHistories)
    return fail("history needs worst, of at most {}", kMostHistories);
  auto paging = Paging::parse(filter["sort"], filter["offset"]);
  if (paging) paging->limit = *worst;
  return paging;
}

Result<LinksAnswer> list_links(Parameters filter, const analysis::RecordSource& past, const Clock& clock) {
  const Time now = clock.now();
  const auto since = parse_moment(filter["since"].empty() ? "7d" : filter["since"], clock.wall(now));
  if (!since) return fail("since: {}", since.error().message);
  const auto paging = paging_of_links(filter);
  const auto order = paging.and_then([](const Paging& valid) { return valid.order_in(analysis::link_orders()); });
  if (!order) return fail(order.error());

  const auto longest = std::chrono::floor<WallTime::duration>(kLongestDuration);
  const Time start = now - std::clamp(clock.wall(now) - *since, -longest, longest);
  std::optional<analysis::LinkList> list;
  auto read = past.read([&](state::Database& database) { list.emplace(past, start, database); });
  if (!read) return fail_as_unavailable(read.error());
  auto chosen = list->choose(filter["match"], **order);
  if (!chosen) return fail(chosen.error());
  const auto fabric = std::ranges::find_if(past.worlds, [](const auto& world) { return world->topology != nullptr; });
  const auto xdr = fabric != past.worlds.end() ? std::optional(state::XdrCables(**fabric)) : std::nullopt;
  if (xdr) xdr->keep_one_row_for_a_cable(*chosen, [](const analysis::LinkEntry* entry) { return entry->now.place; });

  LinksAnswer answer{.total = chosen->size(), .since = *since};
  const auto shown = paging->part_of(*chosen);
  for (const analysis::LinkEntry* entry : shown) answer.links.push_back(link_answer(*entry));
  if (chosen->size() == 1 && shown.size() == 1) {
    const analysis::LinkEntry& only = *shown.front();
    read = past.read([&](state::Database& database) {
      add_details(only, list->details_of(only, database), clock, answer.links.front());
    });
    if (read) read = add_events(only, past, *since, answer.links.front());
  } else if (!filter["history"].empty()) {
    read = past.read([&](state::Database& database) { add_histories(shown, start, database, clock, answer.links); });
  }
  for (std::size_t row = 0; xdr && row < shown.size(); ++row)
    add_planes(*xdr, shown[row]->now.place, answer.links[row]);
  const auto watched = read.and_then([&] { return past.events({.since = WallTime::max()}); });
  if (!watched) return fail_as_unavailable(watched.error());
  answer.watched = analysis::find_gaps(*watched, past, *since, clock.wall(now));
  return answer;
}

Result<LinksAnswer> answer_links(const QueryContext& context) {
  context.observe(kOldestLoad);
  return list_links(context.parameters(), context.past(), context.clock);
}

std::string links_csv(const answers::Json& list) {
  return csv_of(list.at("links"), {"name",
                                   "port",
                                   "peer",
                                   "peer_port",
                                   "device",
                                   "state",
                                   "downs",
                                   "reboot_downs",
                                   "errors",
                                   "symbol_ber",
                                   "receive_dbm_first",
                                   "receive_dbm_last",
                                   "days_to_limit",
                                   "celsius",
                                   "load",
                                   "wait",
                                   "part_number",
                                   "serial_number",
                                   "jobs",
                                   "guid",
                                   "peer_guid"});
}

std::string light_then_and_now(const LinkFigures& figures) {
  if (!figures.receive_dbm_last) return "";
  const std::string first = figure(figures.receive_dbm_first, "{:.1f}");
  const std::string last = figure(figures.receive_dbm_last, "{:.1f}");
  return first == last ? last + " dBm" : fmt::format("{} to {} dBm", first, last);
}

std::string ratio_cell(std::optional<double> ratio) { return ratio && *ratio < 1e-30 ? "0" : figure(ratio, "{:.0e}"); }

std::string near_cell(const answers::Place& place) {
  if (place.device.empty() || !place.host.empty()) return place.describe_near();
  const std::string netdev = place.netdev.empty() ? "" : fmt::format(" ({})", place.netdev);
  return fmt::format("this host's {}/{}{}", place.device, place.near.port.value_or(0), netdev);
}

std::string far_cell(const answers::Place& place) {
  return !place.device.empty() && place.peer.empty() ? "" : place.describe_far();
}

std::string links_as_table(const LinksAnswer& list) {
  Table rows{{"FROM", "TO", "STATE", "DOWNS", "ERRORS", "SYMBOL BER", "LIGHT", "DAYS LEFT", "SERIAL", "JOBS"}};
  for (const LinkAnswer& link : list.links) {
    const LinkFigures& figures = link.figures;
    rows.push_back({near_cell(link.place), far_cell(link.place), link.state == "up" ? "" : link.state,
                    figure(figures.downs, "{:.0f}"),
                    figure(figures.errors, "{:.0f}") + (link.errors_are_stuck ? "+ (stuck)" : ""),
                    ratio_cell(figures.symbol_ber), light_then_and_now(figures), figure(link.days_to_limit, "{:.0f}"),
                    link.serial_number, join_some(figures.jobs, 3)});
  }
  std::string text = list.links.empty() ? "" : aligned(rows);
  if (list.links.size() < list.total) text += fmt::format("{} of ", list.links.size());
  return text +
         fmt::format("{} since {}, worst first.\n", counted(list.total, "link", "links"), format_local(list.since));
}

std::string ends_as_table(const std::vector<CableAnswer::End>& ends) {
  Table rows{{"END", "GUID", "FIRMWARE", "VENDOR", "PART", "SERIAL", "LIGHT OF EACH LANE", "LIMIT", "RAW BER",
              "EFFECTIVE BER"}};
  for (const CableAnswer::End& end : ends) {
    const CableAnswer::Monitor light = end.receive_watts.value_or(CableAnswer::Monitor());
    const CableAnswer::Phy phy = end.phy.value_or(CableAnswer::Phy());
    std::string lanes;
    for (const double watts : light.values) lanes += fmt::format("{:.1f} ", to_dbm(watts));
    rows.push_back({end.at.describe(), end.at.guid, end.firmware, end.vendor, end.part_number, end.serial_number,
                    lanes.empty() ? "" : lanes + "dBm", light.low ? format_light(*light.low) : "",
                    ratio_cell(phy.raw_ber), ratio_cell(phy.effective_ber)});
  }
  return aligned(rows);
}

std::string history_as_table(const std::vector<LinkPeriod>& history) {
  Table rows{
      {"FROM", "FOR", "DOWNS", "IN REBOOTS", "ERRORS", "SYMBOL BER", "LIGHT", "TEMPERATURE", "LOAD", "WAIT", "JOBS"}};
  for (const auto& [time, hours, figures] : history) {
    rows.push_back({format_local(time), fmt::format("{}h", hours), figure(figures.downs, "{:.0f}"),
                    figures.reboot_downs == 0U ? "" : figure(figures.reboot_downs, "{:.0f}"),
                    figure(figures.errors, "{:.0f}"), ratio_cell(figures.symbol_ber), light_then_and_now(figures),
                    figure(figures.celsius, "{:.0f} C"), figure(figures.load, "{:.0f}%", 100),
                    figure(figures.wait, "{:.0f}%", 100), join_some(figures.jobs, 3)});
  }
  return aligned(rows);
}

std::string describe_earlier(const LinkAnswer& link) {
  std::string text;
  for (const auto& [serial_number, place, figures] : *link.earlier) {
    if (serial_number == link.serial_number && !serial_number.empty()) {
      text += fmt::format("At {}, this cable", near_cell(place));
    } else {
      text += fmt::format("At this port, the cable {} to {}", serial_number, far_cell(place));
    }
    text += fmt::format(" had {} and {}.\n", counted(figures.downs.value_or(0), "link-down", "link-downs"),
                        counted(figures.errors.value_or(0), "error", "errors"));
  }
  if (link.fault_follows == "cable") text += "The fault has moved with the cable.\n";
  if (link.fault_follows == "port") text += "The fault has stayed with the port, through another cable.\n";
  return text;
}

std::string links_as_text(const LinksAnswer& list) {
  std::string text = links_as_table(list);
  for (const LinkAnswer& link : list.links) {
    if (!link.ends.empty()) {
      std::vector<std::string> facts{link.rate.value_or(""), link.type.value_or(""),
                                     figure(link.length_meters.value_or(std::nullopt), "{} m")};
      std::erase(facts, "");
      text += fmt::format("\n{}\n{}", join(facts, ", "), ends_as_table(link.ends));
    }
    if (link.history && !link.history->empty()) text += "\n" + history_as_table(*link.history);
    if (link.earlier && !link.earlier->empty()) text += "\n" + describe_earlier(link);
    if (link.events && !link.events->empty()) text += "\n" + event_lines(*link.events);
  }
  return text + describe_gaps(list.watched);
}

Result<std::string> ask_for_links(const Config& config) {
  Parameters filter = config.parameters;
  if (config.remote.url.empty()) {
    return open_directory(config)
        .and_then([&](const analysis::RecordSource& past) { return list_links(filter, past, system_clock()); })
        .map(answers::to_text<LinksAnswer>);
  }
  // "03:00" means the user's own, so the time is worked out here.
  if (const auto since = parse_moment(filter["since"], date_now())) filter["since"] = format_rfc3339(*since);
  return fetch(config.remote, "/api/v1/links", filter);
}

Result<int> run_links(const Config& config) {
  return print(config, ask_for_links(config),
               config.format == Format::csv ? as_csv(links_csv) : as_text(links_as_text));
}

}  // namespace

Question links_question() {
  const CommandSpec links{
      .name = "links",
      .summary = "List the worst links of a period, or show the whole record of one",
      .examples =
          "  infiniband_exporter links --url=http://head:9315 --worst=10                 of the last seven days\n"
          "  infiniband_exporter links --url=http://head:9315 --since=30d --match=MT2001FT00107\n"
          "  infiniband_exporter links --state.directory=/var/lib/infiniband_exporter --format=csv\n",
      .audience = kAsking | kRemembering,
      .flags = {kSinceFlag, {"worst", "N", "Only so many"}, kMatchFlag},
      .formats = {Format::json, Format::csv},
      .run = run_links};
  return {.routes = {{"links", as_json<answer_links>, links_csv}}, .commands = {links}};
}

}  // namespace ibx::app
