#include "infiniband_exporter/analysis/tracker.h"

#include "infiniband_exporter/analysis/timeline/timeline.h"
#include "infiniband_exporter/analysis/verdict/users.h"

namespace ibx::analysis {
namespace {

// The link-downs of a link that were reported meanwhile must not show as a rise from the remembered counter too.
void take_port_from(const state::World& present, const Place::Key& key, state::World& remembered) {
  if (!present.topology || !remembered.topology || !key.port) return;
  const auto from = present.topology->find(key.guid);
  const auto to = remembered.topology->find(key.guid);
  const state::PortRecord* port = from ? present.find_port(*from, *key.port) : nullptr;
  if (port == nullptr || !to || !remembered.devices[*to]) return;
  auto record = std::make_shared<state::DeviceRecord>(*remembered.devices[*to]);
  std::ranges::replace_if(
      record->ports, [&](const state::PortRecord& old) { return old.number == port->number; }, *port);
  remembered.devices[*to] = std::move(record);
}

}  // namespace

Tracker::Tracker(const state::Watch& watch, Options options, const Clock& clock, Listener listener)
    : options_(std::move(options)), listener_(std::move(listener)), store_(watch, clock) {
  latest_.world = store_.publish();
  latest_.report = std::make_shared<const Report>(diagnose(*latest_.world, options_));
  publish();
}

Snapshot Tracker::update(const Change& change, std::vector<Event> reported, std::vector<state::LinkNote> notes) {
  const std::scoped_lock lock(mutex_);
  change(store_);
  state::History history = *memory_.history;
  history.applied_forgets = apply_forgets();
  const auto world = store_.publish();
  std::vector<Event> events = std::move(reported);
  std::ranges::move(events_between(*memory_.world, *world, history, notes), std::back_inserter(events));
  const auto report = std::make_shared<Report>(diagnose(*world, options_, *memory_.findings, *latest_.report, history));
  name_jobs(*report);
  for (Finding& finding : report->findings) name_users(*world, finding);
  if (std::exchange(has_just_recalled_, false)) {
    std::erase_if(
        events, [&](const Event& event) { return reported_without_memory_.contains({event.type, event.place.key()}); });
    reported_without_memory_.clear();
    ended_without_memory_.clear();
  } else if (world->memory_trouble && world->memory_trouble->kind == state::MemoryTrouble::Kind::unread) {
    for (const Event& event : events) reported_without_memory_.emplace(event.type, event.place.key());
    for (const EndedFinding& ended : report->ended) ended_without_memory_.insert(ended.finding.key());
  }
  std::ranges::move(events_between(*memory_.findings, *report, world->wall_time), std::back_inserter(events));
  for (Event& event : events) {
    ++latest_.event_counts[event.type];
    for (std::string& id : latest_.jobs.map ? latest_.jobs.map->ids_hurt_by(event) : std::vector<std::string>()) {
      if (event.place.host().empty() || std::ranges::count(event.jobs, id) == 0) event.jobs.push_back(std::move(id));
    }
    name_users(*world, event);
  }

  for (state::LinkNote& note : notes) {
    if (latest_.jobs.map && note.values.reboot_downs == 0)
      note.values.jobs = latest_.jobs.map->ids_hurt_by({.place = note.place});
  }
  auto standing = std::make_shared<std::vector<Finding>>(report->standing());
  standing->insert(standing->end(), report->dormant.begin(), report->dormant.end());
  // A finding that stands without being found again must not keep its users of the past.
  for (Finding& finding : *standing) {
    finding.jobs.clear();
    finding.pods.clear();
  }
  memory_.world = latest_.world = world;
  memory_.findings = std::move(standing);
  if (history != *memory_.history) memory_.history = std::make_shared<const state::History>(std::move(history));
  latest_.report = report;
  if (listener_) listener_(memory_, events, std::move(notes));
  publish();
  return latest_;
}

// Returns the ids of all that have been obeyed by now, so that none is obeyed twice.
std::vector<std::string> Tracker::apply_forgets() {
  std::vector<std::string> applied;
  for (const state::OperatorAction& action : actions_) {
    if (action.kind != state::OperatorAction::Kind::forget) continue;
    if (std::ranges::count(memory_.history->applied_forgets, action.rule.id) > 0 || store_.forget(action))
      applied.push_back(action.rule.id);
  }
  return applied;
}

void Tracker::recall(const state::Archive::News& news) {
  if (!news.loaded && !news.actions && news.trouble == latest().world->memory_trouble) return;
  update([&](state::Store& store) {
    store.set_memory_trouble(news.trouble);
    if (news.loaded) merge(*news.loaded);
    if (news.actions) store.use(actions_ = *news.actions);
  });
}

// The update then compares the remembered world with the present one, as it would have at the start.
void Tracker::merge(const state::LoadedMemory& loaded) {
  const state::Memory& remembered = loaded.memory;
  state::History history = *memory_.history;
  std::set<Guid> with_reported_downs;
  for (const auto& [key, link] : history.links) with_reported_downs.insert(key.guid);
  store_.recall_fabric(*remembered.world, with_reported_downs);
  if (loaded.has_host) store_.recall_host(*remembered.world);
  store_.recall_cluster(*remembered.world);

  auto before = std::make_shared<state::World>(*remembered.world);
  if (!loaded.has_host) before->host = memory_.world->host;
  for (const auto& [key, link] : history.links) take_port_from(*memory_.world, key, *before);

  history.links.insert(remembered.history->links.begin(), remembered.history->links.end());
  std::ranges::copy(remembered.history->applied_forgets, std::back_inserter(history.applied_forgets));
  if (!history.masters) history.masters = remembered.history->masters;
  auto findings = std::make_shared<std::vector<Finding>>(*remembered.findings);
  std::erase_if(*findings, [&](const Finding& finding) { return ended_without_memory_.contains(finding.key()); });
  std::set<Finding::Key> known;
  for (const Finding& finding : *findings) known.insert(finding.key());
  std::ranges::copy_if(*memory_.findings, std::back_inserter(*findings),
                       [&](const Finding& finding) { return !known.contains(finding.key()); });
  memory_ = {before, findings, std::make_shared<const state::History>(std::move(history)), remembered.loaded};
  has_just_recalled_ = true;
}

void Tracker::forget_fabric() {
  const std::scoped_lock lock(mutex_);
  store_.forget_fabric();
  auto findings = std::make_shared<std::vector<Finding>>(*memory_.findings);
  std::erase_if(*findings, [](const Finding& finding) { return !finding.place.is_local(); });
  auto history = std::make_shared<state::History>(state::History{memory_.history->links});
  std::erase_if(history->links, [](const auto& entry) { return entry.first.device.empty(); });
  memory_ = {store_.publish(), findings, history, memory_.loaded};
}

void Tracker::name_jobs(Report& report) {
  const std::shared_ptr<const JobMap>& map = latest_.jobs.map;
  if (!map) return;
  auto earlier = std::exchange(touched_, {});
  for (Finding& finding : report.findings) {
    if (check_of(finding).harm == Harm::subnet) {
      if (finding.severity > Severity::info) finding.jobs = map->all_running();
      continue;
    }
    const Place::Key key = finding.place.key();
    touched_.insert(earlier.extract(key));
    if (!touched_.contains(key)) touched_[key] = map->jobs_at(finding.place);
    const Finding as_its_host_says{.check = finding.check, .jobs = std::exchange(finding.jobs, touched_[key])};
    add_users(finding, as_its_host_says);
    map->add_jobs_of(finding.also_at, finding.jobs);
  }
}

void Tracker::take(Result<std::vector<Job>> jobs) {
  const Snapshot snapshot = latest();
  const auto map = std::make_shared<const JobMap>(jobs ? std::move(*jobs) : std::vector<Job>(), *snapshot.world,
                                                  snapshot.jobs.map.get());
  std::map<Place::Key, std::vector<TouchedJob>> touched;
  for (const Finding& finding : snapshot.report->findings) touched[finding.place.key()] = map->jobs_at(finding.place);
  update([&](state::Store& /*store*/) {
    latest_.jobs = {map, jobs ? std::nullopt : std::optional(jobs.error())};
    touched_ = std::move(touched);
  });
}

void Tracker::publish() {
  Snapshot next = latest_;  // It ends up with the old world, which is freed outside the lock.
  const std::scoped_lock lock(published_mutex_);
  std::swap(published_, next);
}

Snapshot Tracker::latest() const {
  const std::scoped_lock lock(published_mutex_);
  return published_;
}

}  // namespace ibx::analysis
