#include <cstdlib>
#include <cstring>
#include <type_traits>

#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/base/subprocess.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/fabric/native_discovery.h"

namespace ibx::fabric {
namespace {

constexpr std::size_t kOutputLimit = 256 * kMebibyte;
constexpr const char* kMKeyVariable = "INFINIBAND_EXPORTER_DISCOVERY_M_KEY";  // Arguments are public; this is not.

// Both ends of the pipe are the same binary, so values cross it as they lie in memory.
struct Writer {
  std::string bytes;

  void raw(const void* data, std::size_t size) { bytes.append(static_cast<const char*>(data), size); }
  static bool can_hold(std::size_t /*count*/) { return true; }
};

struct Reader {
  std::string_view bytes;
  bool short_read = false;

  void raw(void* data, std::size_t size) {
    if (!can_hold(size) || size == 0) return;
    std::memcpy(data, bytes.data(), size);
    bytes.remove_prefix(size);
  }
  bool can_hold(std::size_t count) {
    short_read = short_read || count > bytes.size();
    return !short_read;
  }
};

// One list of fields serves both directions.
template <class Stream, class Value>
void transfer(Stream& stream, Value& value) {
  const auto fields = [&](auto&... members) { (transfer(stream, members), ...); };
  if constexpr (std::is_trivially_copyable_v<Value>) {
    stream.raw(&value, sizeof value);
  } else if constexpr (std::is_same_v<Value, Identity>) {
    fields(value.type, value.guid, value.node_guid, value.description);
  } else if constexpr (std::is_same_v<Value, Device>) {
    fields(static_cast<Identity&>(value), value.lid, value.lmc, value.model, value.runs_subnet_manager,
           value.has_extended_port_info, value.repeats_guid, value.route, value.ports);
  } else if constexpr (std::is_same_v<Value, LostLink>) {
    fields(value.guid, value.port, value.peer, value.peer_port);
  } else if constexpr (std::is_same_v<Value, Topology>) {
    LocalPort& port = value.local_port;
    fields(port.device, port.smp_device, port.number, port.smp_number, value.local_device, value.sm_lid, value.devices,
           value.lost_links, value.guid_clashes);
  } else if constexpr (std::is_same_v<Value, Error>) {
    fields(value.message, value.cause);
  } else if constexpr (requires { value.has_value(); }) {
    bool present = value.has_value();
    fields(present);
    if (present) fields(value ? *value : value.emplace());
  } else {
    std::size_t count = value.size();
    fields(count);
    if (stream.can_hold(count)) value.resize(count);
    for (auto& element : value) fields(element);
  }
}

}  // namespace

Result<Topology> discover_in_child(const BackendOptions& options, const Cancelled& cancelled) {
  // A moment to finish first: a child that is killed leaves its SMPs in flight, and its slot taken on ibsim.
  std::optional<Time> kill_at;
  const CommandOutput output = run_command({
      .argv = {"/proc/self/exe", std::string(kDiscoveryCommand), options.device, std::to_string(options.port)},
      .environment = {fmt::format("{}={}", kMKeyVariable, options.m_key)},
      .timeout = options.discovery_timeout,
      .output_limit = kOutputLimit,
      .cancelled =
          [&] {
            if (!kill_at && cancelled()) kill_at = Clock::now() + 500ms;
            return kill_at && Clock::now() >= *kill_at;
          },
  });
  if (!output.err.empty()) log::debug("libibnetdisc reported", {{"text", output.err}});
  if (output.error && output.error->cause == Error::Cause::timed_out) {
    return fail(Error::Cause::timed_out, "discovery did not finish in {} (--ibnetdiscover.timeout)",
                format_duration(options.discovery_timeout));
  }
  if (output.error) return fail("the discovery process failed: {}", output.error->message);

  Reader reader{output.out};
  std::optional<Error> error;
  Topology topology;
  transfer(reader, error);
  if (error) return fail(*error);
  transfer(reader, topology);
  if (reader.short_read || !reader.bytes.empty()) return fail("the discovery process gave a damaged result");
  return topology;
}

int run_discovery_child(std::span<const std::string> arguments) {
  if (arguments.size() != 2) return EXIT_FAILURE;
  const char* m_key = std::getenv(kMKeyVariable);
  const Descriptor pipe(::dup(STDOUT_FILENO));
  ::dup2(STDERR_FILENO, STDOUT_FILENO);  // libibnetdisc prints some of its complaints on standard output.
  auto topology = discover_with_libibnetdisc({.device = arguments[0],
                                              .port = static_cast<unsigned>(parse_decimal(arguments[1]).value_or(0)),
                                              .m_key = m_key != nullptr ? parse_decimal(m_key).value_or(0) : 0});
  Writer writer;
  std::optional<Error> error = topology ? std::nullopt : std::optional(topology.error());
  transfer(writer, error);
  if (topology) transfer(writer, *topology);
  return write_all(pipe.get(), writer.bytes) ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace ibx::fabric
