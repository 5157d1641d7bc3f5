#include "infiniband_exporter/sources/host/host.h"

#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <filesystem>
#include <thread>

#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/pattern.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::host {
namespace {

constexpr Duration kReadTimeout = 2s;  // With one read, which may have to queue for the firmware or a kernel lock.
constexpr Duration kCheckInterval = 50ms;
constexpr Duration kIdleLimit = 2min;  // This is also what ends the thread of a device that is gone.
constexpr unsigned kMostThreads = 6;   // For one device, stuck ones included.

void warn_of_shortage() {
  static std::once_flag once;
  std::call_once(once,
                 [] { log::warn("some RDMA devices cannot be read for want of file descriptors; raise ulimit -n"); });
}

Result<std::regex> compile(const std::string& pattern, std::string_view flag) {
  try {
    return compile_pattern(pattern);
  } catch (const std::regex_error& error) {
    return fail("--collector.host.device-{}: \"{}\" is not a regular expression: {}", flag, pattern, error.what());
  }
}

// A reading holds a dozen descriptors, and half of the process's may be kept for counters. So only so many run at once.
class Turn {
 public:
  Turn() {
    constexpr long kDescriptorsOfAReading = 16;
    static const long most = std::max(1L, ::sysconf(_SC_OPEN_MAX) / 4 / kDescriptorsOfAReading);
    Queue& shared = queue();
    std::unique_lock lock(shared.mutex);
    // Readings that hang keep their turn, so a queue that stands still is passed.
    while (shared.running >= most) {
      const std::uint64_t ended = shared.ended;
      if (shared.has_room.wait_for(lock, kReadTimeout) == std::cv_status::timeout && shared.ended == ended) break;
    }
    ++shared.running;
  }

  Turn(const Turn&) = delete;

  ~Turn() {
    const std::scoped_lock lock(queue().mutex);
    --queue().running;
    ++queue().ended;
    queue().has_room.notify_one();
  }

 private:
  struct Queue {
    std::mutex mutex;
    std::condition_variable has_room;
    long running = 0;
    std::uint64_t ended = 0;
  };

  // Never destroyed: a read that hung may come back while the process exits.
  static Queue& queue() {
    static auto* const instance = new Queue;
    return *instance;
  }
};

// None in a sysfs that is not whole, such as a capture. In a whole one, a missing class means a missing module.
std::optional<std::set<std::string>> devices_with_verbs(const Directory& root) {
  const Directory verbs = root / "class/infiniband_verbs";
  if (!verbs && !root.has("bus/pci/devices")) return std::nullopt;
  std::set<std::string> devices;
  for (const std::string& entry : verbs.list()) {
    if (entry.starts_with("uverbs")) devices.insert(verbs.text(entry + "/ibdev"));
  }
  return devices;
}

}  // namespace

// Its threads are detached, because one that is stuck in a driver can be neither cancelled nor joined.
class Host::Worker : public std::enable_shared_from_this<Worker> {
 public:
  struct Outcome {
    std::shared_ptr<const Device> device;
    bool hangs = false;
    bool late = false;
    bool lacks_descriptors = false;
  };

  Worker(const std::string& name, const HostOptions& options, const std::shared_ptr<Kernel>& kernel, const Clock& clock)
      : reader_(name, options, kernel), clock_(clock) {}

  // Returns the number of the reading to wait for.
  std::uint64_t start() {
    std::unique_lock lock(mutex_);
    const std::uint64_t reading = wanted_ = finished_ + 1;
    keep_going();
    lock.unlock();
    changed_.notify_all();
    return reading;
  }

  Outcome wait(std::uint64_t reading, Time deadline) {
    std::unique_lock lock(mutex_);
    while (finished_ < reading && Steady::now() < deadline && keep_going()) {
      changed_.wait_until(lock, std::min(deadline, Steady::now() + kCheckInterval));
    }
    const bool hangs = stuck_threads() > 0;
    return finished_ < reading ? Outcome{nullptr, hangs, !hangs}
                               : Outcome{latest_, hangs, lacked_descriptors_, lacked_descriptors_};
  }

 private:
  std::size_t stuck_threads() const { return reader_.gate().pending_since(Steady::now() - kReadTimeout); }

  // Sees to it that a thread is making progress on the wanted reading. False if there can be none.
  bool keep_going() {
    if (threads_ > stuck_threads()) return true;
    if (threads_ >= kMostThreads) return false;
    std::thread([self = shared_from_this()] { self->work(); }).detach();
    ++threads_;
    return true;
  }

  void work() {
    std::unique_lock lock(mutex_);
    while (changed_.wait_for(lock, kIdleLimit, [&] { return wanted_ > finished_; })) {
      const std::uint64_t reading = wanted_;
      lock.unlock();
      const unsigned shortages = reader_.gate().shortages;
      std::optional<Device> device = [&] {
        const Turn turn;
        return reader_.read();
      }();
      const bool lacked_descriptors = reader_.gate().shortages != shortages;
      if (lacked_descriptors) device.reset();
      if (device) device->time = clock_.now();
      lock.lock();
      if (reading > finished_) {  // Otherwise it hung, and another thread has done its work.
        finished_ = reading;
        lacked_descriptors_ = lacked_descriptors;
        latest_ = device ? std::make_shared<const Device>(std::move(*device)) : nullptr;
        changed_.notify_all();
      }
      if (threads_ > stuck_threads() + 1) break;  // One that can work is enough.
    }
    --threads_;
  }

  DeviceReader reader_;
  const Clock& clock_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t wanted_ = 0;
  std::uint64_t finished_ = 0;
  unsigned threads_ = 0;
  bool lacked_descriptors_ = false;
  std::shared_ptr<const Device> latest_;
};

Result<std::unique_ptr<Host>> Host::create(HostOptions options, const Clock& clock, std::shared_ptr<Kernel> kernel) {
  const auto include = compile(options.include, "include");
  const auto exclude = compile(options.exclude, "exclude");
  if (!include || !exclude) return fail(include ? exclude.error() : include.error());
  ReadGate gate;
  if (options.sysfs != HostOptions{}.sysfs && !Directory(options.sysfs, gate)) {
    return fail("--path.sysfs: {} is not a directory that can be read", options.sysfs);
  }
  std::unique_ptr<Host> host(new Host(clock));
  // A function without a device has only its address for a name, which no list of the wanted ones foresees.
  host->is_wanted_ = [include = *include, exclude = *exclude,
                      excludes = !options.exclude.empty()](const std::string& name) {
    return (!slot_of(name).empty() || std::regex_search(name, include)) &&
           !(excludes && std::regex_search(name, exclude));
  };
  if (options.reads_kernel_log != false) host->kernel_log_.emplace(options.kmsg, options.reads_kernel_log == true);
  host->options_ = std::move(options);
  host->kernel_ = std::move(kernel);
  return host;
}

std::function<std::set<std::string>()> Host::node_guid_reader() const {
  return [devices = options_.sysfs + "/class/infiniband", is_wanted = is_wanted_] {
    std::set<std::string> guids;
    std::error_code ignored;
    for (const auto& device : std::filesystem::directory_iterator(devices, ignored)) {
      if (is_wanted(device.path().filename()))
        guids.emplace(trim(read_file(device.path() / "node_guid", kMebibyte).value_or("")));
    }
    return guids;
  };
}

Host::Pending Host::start() {
  const Time started = clock_.now();
  ReadGate gate;
  const Directory root(options_.sysfs, gate);
  const std::vector<std::string> names = (root / "class/infiniband").list();

  std::vector<std::tuple<std::string, std::shared_ptr<Worker>, std::uint64_t>> jobs;
  const std::scoped_lock lock(mutex_);
  HostReading start{.time = started, .bare_functions = scanner_.scan(root), .with_verbs = devices_with_verbs(root)};
  if (gate.shortages > 0) {  // Nothing can be said, least of all that something is gone.
    warn_of_shortage();
    auto nothing = std::make_shared<HostReading>(HostReading{.time = started, .late = {std::string(kAllDevices)}});
    return [nothing](Time /*deadline*/) { return nothing; };
  }
  std::erase_if(workers_, [&](const auto& entry) { return !std::ranges::binary_search(names, entry.first); });
  for (const std::string& name : names) {
    if (!is_wanted_(name)) continue;
    std::shared_ptr<Worker>& worker = workers_[name];
    if (!worker) worker = std::make_shared<Worker>(name, options_, kernel_, clock_);
    jobs.emplace_back(name, worker, worker->start());
  }
  start.boot_id = boot_id_;
  if (kernel_log_) start.kernel_log = kernel_log_->read(started);
  std::erase_if(start.bare_functions, [&](const BareFunction& function) { return !is_wanted_(function.address); });
  start.is_wanted = [this](const std::string& name) { return is_wanted_(name); };
  return [this, jobs, start](Time deadline) {
    const Time waiting_since = Steady::now();
    auto reading = std::make_shared<HostReading>(start);
    for (const auto& [name, worker, number] : jobs) {
      Worker::Outcome outcome = worker->wait(number, deadline);
      if (outcome.device) reading->devices.push_back(std::move(outcome.device));
      if (outcome.hangs) reading->hanging.push_back(name);
      if (outcome.late) reading->late.push_back(name);
      if (outcome.lacks_descriptors) warn_of_shortage();
    }
    reading->duration = Steady::now() - waiting_since;
    if (reading->late.empty()) hanging_.report(join(reading->hanging, ", "));
    return reading;
  };
}

}  // namespace ibx::host
