#include "infiniband_exporter/sources/tools/backend.h"

#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/base/subprocess.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/formats/perfquery.h"
#include "infiniband_exporter/formats/topology_text.h"
#include "infiniband_exporter/mad/attributes.h"
#include "infiniband_exporter/sources/discovery/port_choice.h"

namespace ibx::sources {
namespace {

using formats::PerfqueryOutput;
using mad::Capabilities;
using mad::Layout;

constexpr std::size_t kTopologyLimit = 128 * kMebibyte;
constexpr unsigned kDefaultConcurrency = 4;

Command command_for(const std::string& tool, const BackendOptions& options, bool sudo,
                    const std::vector<std::string>& arguments) {
  Command command{.argv = {tool}, .sudo = sudo};
  if (!options.device.empty()) command.argv.insert(command.argv.end(), {"-C", options.device});
  if (options.port != 0) command.argv.insert(command.argv.end(), {"-P", std::to_string(options.port)});
  command.argv.insert(command.argv.end(), arguments.begin(), arguments.end());
  return command;
}

Result<Topology> discover(const BackendOptions& options, const ToolOptions& tools, const Cancelled& cancelled) {
  Command command = command_for(tools.ibnetdiscover, options, tools.sudo, {});
  if (!tools.needs_node_guids) command.argv.emplace_back("--ports");
  command.timeout = options.discovery_timeout;
  command.output_limit = kTopologyLimit;
  command.cancelled = cancelled;
  const CommandOutput output = run_command(command);
  if (output.error) return fail(*output.error);
  formats::ParsedTopology parsed = formats::parse_topology(output.out);
  if (parsed.topology.devices.empty()) return fail("{} printed no device", tools.ibnetdiscover);
  for (const formats::BadLine& line : parsed.bad_lines) {
    log::debug("skipping a line of ibnetdiscover", {{"line", std::to_string(line.number)}, {"err", line.problem}});
  }
  parsed.topology.blind_spots += formats::count_failed_requests(output.err) + parsed.bad_lines.size();
  const auto number = static_cast<std::uint8_t>(options.port);
  parsed.topology.local_port = {options.device, options.device, number, number};
  return std::move(parsed.topology);
}

// Reads one device. perfquery finds the LID by the GUID itself, so counters cannot be filed under another device.
class ToolQuery {
 public:
  ToolQuery(const BackendOptions& options, const ToolOptions& tools, const Device& device, const SweepSink& sink)
      : options_(options), tools_(tools), device_(device), sink_(sink) {
    for (const Port& port : device.ports) {
      if (has_link(port.state)) reading_.ports.push_back({.number = port.number});
    }
  }

  DeviceReading read(GroupSet groups) {
    if (groups.has(Group::base) && !reading_.ports.empty()) timed(Group::base, [&] { read_base(); });
    if (groups.has(Group::rcv_err_details)) timed(Group::rcv_err_details, [&] { read_details(); });
    reading_.groups = groups;
    if (reading_.contact != Contact::answered) reading_.ports.clear();
    return std::move(reading_);
  }

 private:
  template <class Read>
  void timed(Group group, Read read) {
    status_ = &reading_.status(group);
    const Time started = Steady::now();
    deadline_ = started + options_.device_timeout;
    read();
    status_->duration = Steady::now() - started;
  }

  void read_base() {
    std::vector<std::string> numbers;
    numbers.reserve(reading_.ports.size());
    for (const PortReading& port : reading_.ports) numbers.push_back(std::to_string(port.number));
    const std::string ports = join(numbers, ",");
    const PerfqueryOutput wide = perfquery({"-l", "-x"}, ports);
    CounterSet filled = 0;
    if (wide.capability_mask) filled = store(wide, capabilities(wide).wide | ~kTrafficCounters, Layout::wide);
    if (status_->timeout) {
      for (PortReading& port : reading_.ports) port.present &= ~kDoubleCounted;
      return;
    }
    if ((filled & bit(kLinkDowned)) != 0) return merge_narrow_counters(ports);

    const GroupStatus wide_status = std::exchange(*status_, {});
    const PerfqueryOutput narrow = perfquery({"-l"}, ports);
    const bool has_wide = capabilities(narrow).wide != 0;
    // If the wide counters exist but failed, the narrow ones must not stand in: the two can disagree.
    // And what perfquery prints as QP1Dropped here is a second copy of VL15Dropped.
    if (filled != 0 || !has_wide) store(narrow, capabilities(narrow).narrow & ~bit(kQp1Dropped), Layout::narrow);
    if (has_wide) status_->error = status_->error || wide_status.error;
  }

  // Where the narrow counters cannot be read, the wide ones alone may be less than what was served before.
  void merge_narrow_counters(const std::string& ports) {
    const PerfqueryOutput output = perfquery({"-l"}, ports);
    std::vector<PortReading> wide = reading_.ports;
    for (PortReading& port : reading_.ports) port = {.number = port.number};
    store(output, capabilities(output).narrow & kDoubleCounted, Layout::narrow);
    for (std::size_t index = 0; index < wide.size(); ++index) {
      wide[index].merge_narrow(reading_.ports[index]);
      if (reading_.ports[index].present == 0) wide[index].present &= ~kDoubleCounted;
    }
    reading_.ports = std::move(wide);
  }

  void read_details() {
    for (const PortReading& port : reading_.ports) {
      deadline_ = Steady::now() + options_.device_timeout;  // One command a port, each with the whole limit.
      store(perfquery({"-E"}, std::to_string(port.number)), counters_of(Group::rcv_err_details), Layout::narrow);
      if (status_->error || status_->timeout) return;
    }
  }

  static Capabilities capabilities(const PerfqueryOutput& output) {
    return Capabilities::from_masks(output.capability_mask.value_or(0), 0);
  }

  PerfqueryOutput perfquery(std::vector<std::string> arguments, const std::string& ports) {
    arguments.insert(arguments.end(), {"-G", format_guid(device_.guid), ports});
    Command command = command_for(tools_.perfquery, options_, tools_.sudo, arguments);
    command.timeout = deadline_ - Steady::now();
    command.cancelled = [this] { return sink_.cancelled(); };
    const CommandOutput output = run_command(command);
    PerfqueryOutput parsed =
        formats::parse_perfquery(std::string_view(output.out).substr(0, output.out.rfind('\n') + 1));
    status_->error = status_->error || parsed.damaged || (!output.error && parsed.ports.empty());
    if (!parsed.ports.empty()) reading_.contact = Contact::answered;
    if (!output.error) return parsed;

    log::debug("perfquery failed", {{"guid", format_guid(device_.guid)}, {"err", output.error->message}});
    const bool timed_out = output.error->cause == Error::Cause::timed_out;
    (timed_out ? status_->timeout : status_->error) = true;
    // Other failures, such as sudo's, say nothing about the device.
    const bool got_no_answer = timed_out || (output.out + output.err).find("classportinfo query") != std::string::npos;
    if (got_no_answer && reading_.contact == Contact::unknown) reading_.contact = Contact::silent;
    if (!got_no_answer) reading_.failure = output.error->message;
    return parsed;
  }

  CounterSet store(const PerfqueryOutput& output, CounterSet wanted, Layout layout) {
    CounterSet filled = 0;
    for (const auto& [number, fields] : output.ports) {
      PortReading* port = reading_.find_port(number);
      for (CounterId id = 0; id < kCounters.size() && port != nullptr; ++id) {
        const unsigned offset = layout == Layout::wide ? kCounters[id].wide_offset : kCounters[id].offset;
        if ((wanted & bit(id)) == 0 || offset == 0) continue;
        if (const auto value = fields.find(kCounters[id].field); value != fields.end()) {
          layout == Layout::wide ? port->set_wide(id, value->second)
                                 : port->set(id, value->second, is_saturated(id, value->second));
          filled |= bit(id);
        }
      }
    }
    return filled;
  }

  const BackendOptions& options_;
  const ToolOptions& tools_;
  const Device& device_;
  const SweepSink& sink_;
  DeviceReading reading_;
  GroupStatus* status_ = nullptr;
  Time deadline_{};
};

class ToolPoller final : public Poller {
 public:
  ToolPoller(BackendOptions options, ToolOptions tools) : options_(std::move(options)), tools_(std::move(tools)) {}

  Result<> poll(const Topology& topology, const PollOrder& order, SweepSink& sink) override {
    const std::vector<PollJob>& jobs = order.jobs;
    BackendOptions options = options_;
    options.device = topology.local_port.device;
    options.port = topology.local_port.number;
    run_parallel(
        jobs.size(), options_.max_devices != 0 ? options_.max_devices : kDefaultConcurrency, [&](std::size_t index) {
          const PollJob& job = jobs[index];
          if (job.groups.empty() || sink.cancelled()) return;
          DeviceReading reading = ToolQuery(options, tools_, topology.devices[job.device], sink).read(job.groups);
          if (!sink.cancelled()) sink.publish(job.device, std::move(reading));
        });
    return {};
  }

 private:
  BackendOptions options_;
  ToolOptions tools_;
};

}  // namespace

Backend make_tools_backend(const BackendOptions& options, const ToolOptions& tools) {
  return {[options, tools](const Cancelled& cancelled) {
            return with_port_for_the_tools(options).and_then(
                [&](const BackendOptions& chosen) { return discover(chosen, tools, cancelled); });
          },
          std::make_unique<ToolPoller>(options, tools)};
}

}  // namespace ibx::sources
