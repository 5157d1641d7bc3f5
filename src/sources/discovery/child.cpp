#include <pthread.h>

#include <cstdlib>
#include <ctime>

#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/base/subprocess.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/encoding.h"
#include "infiniband_exporter/sources/discovery/libibnetdisc.h"
#include "infiniband_exporter/sources/discovery/walk.h"

namespace ibx::sources {
namespace {

using Outcome = std::pair<std::optional<Error>, Topology>;

constexpr char kProgress = '.';  // Before the result, which never starts with it.
constexpr std::size_t kOutputLimit = 256 * kMebibyte;

}  // namespace

Result<Topology> discover_in_child(const BackendOptions& options, const Cancelled& cancelled) {
  // A moment to finish first: a child that is killed leaves its SMPs in flight, and its slot taken on ibsim.
  std::optional<Time> kill_at;
  const CommandOutput output = run_command({
      .argv = {"/proc/self/exe", std::string(kDiscoveryCommand), options.device, std::to_string(options.port),
               options.sysfs, options.m_key_path},
      .timeout = options.discovery_timeout,
      .extended_timeout = options.discovery_may_go_on ? kLongestDiscovery : Duration::zero(),
      .output_limit = kOutputLimit,
      .cancelled =
          [&] {
            if (!kill_at && cancelled()) kill_at = Steady::now() + 500ms;
            return kill_at && Steady::now() >= *kill_at;
          },
  });
  if (!output.err.empty()) log::debug("libibnetdisc reported", {{"text", output.err}});
  if (output.error && output.error->cause == Error::Cause::timed_out) {
    if (options.discovery_may_go_on)
      return fail(Error::Cause::timed_out, "discovery did not finish: it stalled for {}, or ran for {}",
                  format_duration(options.discovery_timeout), format_duration(kLongestDiscovery));
    return fail(Error::Cause::timed_out, "discovery did not finish in {} (--ibnetdiscover.timeout)",
                format_duration(options.discovery_timeout));
  }
  if (output.error) return fail("the discovery process failed: {}", output.error->message);

  auto outcome = formats::decode<Outcome>(
      std::string_view(output.out).substr(std::min(output.out.find_first_not_of(kProgress), output.out.size())));
  if (!outcome) return fail("the discovery process gave a damaged result");
  if (outcome->first) return fail(*outcome->first);
  return std::move(outcome->second);
}

Periodic beat_while_working(Duration tick, std::function<void()> beat) {
  constexpr Duration kSomeWork = 1ms;
  clockid_t clock{};
  ::pthread_getcpuclockid(::pthread_self(), &clock);
  const auto worked = [clock] {
    timespec used{};
    ::clock_gettime(clock, &used);
    return used.tv_sec * 1s + used.tv_nsec * 1ns;
  };
  return Periodic([=, beat = std::move(beat), before = worked()](const Cancelled& /*cancelled*/) mutable {
    const Duration so_far = worked();
    if (so_far - std::exchange(before, so_far) >= kSomeWork) beat();
    return tick;
  });
}

int run_discovery_child(std::span<const std::string> arguments) {
  if (arguments.size() != 4) return EXIT_FAILURE;
  stdout = stderr;  // What libibnetdisc prints must not get into the result.
  // On a large fabric libibnetdisc spends most of its time on its own lists, without a request or a word. So it makes
  // progress for as long as it uses the processor.
  auto topology = [&] {
    const Periodic heart = beat_while_working(1s, [] { std::ignore = write_all(STDOUT_FILENO, {&kProgress, 1}); });
    return discover_with_libibnetdisc({.device = arguments[0],
                                       .port = static_cast<unsigned>(parse_decimal(arguments[1]).value_or(0)),
                                       .m_key_path = arguments[3],
                                       .sysfs = arguments[2]});
  }();
  const Outcome outcome = topology ? Outcome(std::nullopt, std::move(*topology)) : Outcome(topology.error(), {});
  return write_all(STDOUT_FILENO, formats::encode(outcome)) ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace ibx::sources
