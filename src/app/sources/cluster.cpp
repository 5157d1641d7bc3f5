#include <sys/resource.h>

#include <set>

#include "infiniband_exporter/analysis/cluster/placement.h"
#include "infiniband_exporter/app/about.h"
#include "infiniband_exporter/app/remote.h"
#include "infiniband_exporter/app/source.h"
#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::app {
namespace {

using analysis::MemberAnswer;

// The daemons of --cluster.url.
class ClusterSource final : public Source {
 public:
  explicit ClusterSource(const Wiring& wiring) : wiring_(wiring), remote_(wiring.config.cluster) {
    remote_.longest_answer = (is_sharded() ? 32 : 1) * kMebibyte;
    const WallTime now = clock().wall(clock().now());
    for (const std::string& url : wiring.config.cluster_urls) cursors_[url] = {now};
  }

  Duration read(const Cancelled& cancelled) override {
    // Before the first discovery their adapters would be unknown.
    if (const auto world = wiring_.world(); world->watch.parts.fabric && world->discovery.count == 0)
      return kShortestRest;
    const Time started = clock().now();
    pass_forgets_on(cancelled);
    std::vector<analysis::MemberReply> replies = ask_all(cancelled);
    if (cancelled()) return kShortestRest;
    failing_.report(describe_failures(replies));
    state::World world = *wiring_.world();
    world.time = clock().now();
    world.wall_time = clock().wall(clock().now());
    analysis::ClusterRound round = analysis::place_members(std::move(replies), world, analysis::Trust::own_host);
    std::erase_if(notes_, [&](const auto& note) { return world.time - note.second > 1h; });
    for (const auto& [note, time] : notes_) round.cluster.notes.push_back(note);
    auto cluster = std::make_shared<const state::Cluster>(std::move(round.cluster));
    wiring_.tracker.update([&](state::Store& store) { store.take(cluster); }, std::move(round.events),
                           std::move(round.notes));
    return std::max(kShortestRest, wiring_.config.cluster_interval - (clock().now() - started));
  }

  void notice_forget(const formats::Places& places) override {
    const std::scoped_lock lock(mutex_);
    forgets_.push_back(places);
  }

 private:
  // Where a member's events go on, by its own clock.
  struct Cursor {
    WallTime since{};
    std::size_t taken = 0;  // Of the events at that very time.
  };

  const Clock& clock() const { return wiring_.seams.clock; }
  bool is_sharded() const { return wiring_.config.shard.count > 1; }

  static std::string describe_failures(const std::vector<analysis::MemberReply>& replies) {
    const auto first = std::ranges::find_if(replies, [](const analysis::MemberReply& reply) { return !reply.answer; });
    return first != replies.end() ? fmt::format("the first is {}: {}", first->url, first->answer.error().message) : "";
  }

  // Those that answered last time go first, so that the ones that hang delay only each other.
  std::vector<analysis::MemberReply> ask_all(const Cancelled& cancelled) {
    const std::shared_ptr<const state::Cluster> cluster = wiring_.world()->cluster;
    std::vector<std::string> urls;
    for (const bool is_answering : {true, false}) {
      for (const state::Member& member : cluster->members) {
        if (member.is_answering() == is_answering) urls.push_back(member.url);
      }
    }
    const auto ask = [cursors = std::make_shared<const std::map<std::string, Cursor>>(cursors_),
                      stand_in = wiring_.seams.ask_member,
                      is_sharded = is_sharded()](const Remote& remote) -> AnyReply {
      ::setpriority(PRIO_PROCESS, 0, 10);  // Of this thread alone. A scrape goes first.
      const Parameters parameters{{"detail", "head"}, {"since", format_rfc3339(cursors->at(remote.url).since)}};
      const auto text = stand_in ? stand_in(remote.url, parameters) : fetch(remote, "/api/v1/findings", parameters);
      // A tree of JSON takes twenty times its text, so there is one at a time.
      static std::mutex parsing;
      const std::scoped_lock lock(parsing);
      return any_reply(text.and_then(parse_answer<answers::Report>).map([&](const answers::Report& report) {
        return analysis::read_member_answer(report, is_sharded);
      }));
    };
    constexpr std::size_t kMostAtOnce = 128;
    std::vector<AnyReply> answers = ask_daemons(remote_, urls, ask, kMostAtOnce, cancelled);
    std::map<std::string_view, AnyReply*> by_url;
    for (std::size_t at = 0; at < urls.size(); ++at) by_url[urls[at]] = &answers[at];

    std::vector<analysis::MemberReply> replies;
    for (const state::Member& member : cluster->members) {
      Result<MemberAnswer> answer = as<MemberAnswer>(*by_url.at(member.url));
      if (answer && answer->report.process_id == process_id() && !wiring_.seams.ask_member)
        answer = MemberAnswer{answer->own_name};  // A hostlist can include the head.
      if (answer) take_new_events(cursors_.at(member.url), answer->events);
      replies.push_back({member.url, authority_of(member.url), std::move(answer)});
    }
    return replies;
  }

  static void take_new_events(Cursor& cursor, std::vector<Event>& events) {
    std::erase_if(events, [&](const Event& event) { return event.time < cursor.since; });
    if (events.empty()) return;
    const WallTime last = std::ranges::max(events, {}, &Event::time).time;
    const Cursor earlier =
        std::exchange(cursor, {last, static_cast<std::size_t>(std::ranges::count(events, last, &Event::time))});
    std::size_t seen = 0;
    std::erase_if(events, [&](const Event& event) { return event.time == earlier.since && seen++ < earlier.taken; });
    // More of one moment than an answer holds would stop it for good.
    if (events.empty() && cursor.taken >= 100) cursor = {last + 1ms};
  }

  // A host's own daemon has the memory, and its node check goes by that.
  void pass_forgets_on(const Cancelled& cancelled) {
    std::unique_lock lock(mutex_);
    const std::vector<formats::Places> forgets = std::exchange(forgets_, {});
    lock.unlock();
    if (forgets.empty() || wiring_.config.mode != Mode::daemon) return;
    std::map<std::string, std::set<std::string>> matches;  // By URL.
    const std::shared_ptr<const state::Cluster> cluster = wiring_.world()->cluster;
    for (const state::Member& member : cluster->members) {
      const auto add = [&](const Place& place) {
        if (!member.is_answering() || place.is_whole_host ||
            std::ranges::none_of(forgets, [&](const formats::Places& places) { return places.touches(place); }))
          return;
        const std::string device = place.device.empty() ? format_guid(place.guid) : place.device;
        matches[member.url].insert(place.port ? fmt::format("{}/{}", device, *place.port) : device);
      };
      for (const Finding& finding : member.report->findings) add(finding.place);
    }
    std::vector<std::string> urls;
    urls.reserve(matches.size());
    for (const auto& [url, places] : matches) urls.push_back(url);
    const auto ask = [matches](const Remote& remote) -> AnyReply {
      const std::set<std::string>& places = matches.at(remote.url);
      return any_reply(fetch(remote, "/api/v1/forget",
                             {{"match", join({places.begin(), places.end()}, ",")}, {"comment", "from the head"}},
                             Method::post));
    };
    const std::vector<AnyReply> answers = ask_daemons(remote_, urls, ask, 32, cancelled);
    for (std::size_t at = 0; at < urls.size(); ++at) {
      if (!answers[at])
        notes_[fmt::format("{} did not take a forget, so run it there: {}", authority_of(urls[at]),
                           answers[at].error().message)] = clock().now();
    }
  }

  const Wiring& wiring_;
  Remote remote_;
  std::map<std::string, Cursor> cursors_;  // By URL.
  std::map<std::string, Time> notes_;
  log::Condition failing_{"some daemons of the cluster do not answer", "all daemons of the cluster answer"};
  std::mutex mutex_;
  std::vector<formats::Places> forgets_;
};

std::unique_ptr<Source> make_cluster_source(const Wiring& wiring) {
  return wiring.config.cluster_urls.empty() ? nullptr : std::make_unique<ClusterSource>(wiring);
}

}  // namespace

SourceSpec cluster_source() { return {"cluster", make_cluster_source}; }

}  // namespace ibx::app
