#include "infiniband_exporter/mad/keyring.h"

#include "infiniband_exporter/model/place.h"

namespace ibx::mad {
namespace {

constexpr Duration kTimeBetweenLooks = 2ms;
constexpr unsigned kRefusalsToBelieve = 2;  // One may be a lost packet.
constexpr Duration kFirstPause = 1min;
constexpr unsigned kMostDoublings = 8;

}  // namespace

// 0 if the manager's file does not have that way.
Guid Keyring::follow(std::span<const std::uint8_t> route, const LocalPort& from) {
  if (keys_.neighbors.empty()) return 0;
  if (local_.second == 0 || !local_.first.is_same_port(from)) local_ = {from, source_.guid_of(from)};
  Guid at = local_.second;
  for (const std::uint8_t exit : route) {
    const auto next = keys_.neighbors.find({at, exit});
    if (next == keys_.neighbors.end()) return 0;
    at = next->second;
  }
  return at;
}

// A port that the files lack gets the key 0, which is right until the manager has given it one.
Keyring::Trial& Keyring::trial_of(const Request& request, const LocalPort& from) {
  const Guid port = request.mad_class == MadClass::directed_smp ? follow(request.route, from) : request.guid;
  const auto listed = keys_.by_port.find(port);
  const std::uint64_t key = listed != keys_.by_port.end() ? listed->second : keys_.for_all;
  const std::string route(request.route.begin(), request.route.end());
  Trial& trial = trials_[port != 0 ? port : made_up_guid(MadeUp::adapter, route)];
  if (trial.key != key) trial = {key};
  return trial;
}

std::optional<std::uint64_t> Keyring::key_for(const Request& request, const LocalPort& from) {
  const Time now = clock_.now();
  if (now >= next_look_) {
    if (auto keys = source_.news()) keys_ = std::move(*keys);
    next_look_ = now + kTimeBetweenLooks;
  }
  if (request.mad_class == MadClass::smp && request.guid == 0)
    return keys_.by_port.empty() ? std::optional(keys_.for_all) : std::nullopt;
  const Trial& trial = trial_of(request, from);
  return now < trial.withheld_until ? std::nullopt : std::optional(trial.key);
}

void Keyring::note_answer(const Request& request, const LocalPort& from) {
  Trial& trial = trial_of(request, from);
  trial = {trial.key, /*has_worked=*/true};
}

// A key that has worked may still be right, since firmware can hang. It gets another try after a growing pause.
void Keyring::note_refusal(const Request& request, const LocalPort& from) {
  Trial& trial = trial_of(request, from);
  if (clock_.now() < trial.withheld_until || ++trial.refusals < kRefusalsToBelieve) return;
  const unsigned doublings = std::min(trial.refusals - kRefusalsToBelieve, kMostDoublings);
  trial.withheld_until = trial.has_worked ? clock_.now() + kFirstPause * (1U << doublings) : Time::max();
}

}  // namespace ibx::mad
