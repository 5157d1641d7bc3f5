// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0
// A driver with mlx5's health reporters, which fails on demand. It takes a PCI function of QEMU's that has no driver.
// Write an order to /sys/module/sick_driver/parameters/order.
#include <linux/module.h>
#include <linux/pci.h>
#include <net/devlink.h>

static struct pci_dev* function;
static struct devlink* devlink;
static struct devlink_health_reporter* fatal;
static DECLARE_COMPLETION(released);
static bool is_hanging;
module_param(is_hanging, bool, 0444);

// A real driver holds this lock while it recovers, and every reader of its reporters waits.
static void hang(struct work_struct* work) {
  devl_lock(devlink);
  is_hanging = true;
  wait_for_completion(&released);
  is_hanging = false;
  devl_unlock(devlink);
}
static DECLARE_WORK(hanging, hang);

static int obey(const char* order, const struct kernel_param* parameter) {
  if (sysfs_streq(order, "break")) {
    devlink_health_report(fatal, "FW fatal error reported", NULL);
  } else if (sysfs_streq(order, "mend")) {
    devlink_health_reporter_state_update(fatal, DEVLINK_HEALTH_REPORTER_STATE_HEALTHY);
  } else if (sysfs_streq(order, "hang")) {
    schedule_work(&hanging);
  } else if (sysfs_streq(order, "release")) {
    complete(&released);
  } else {
    dev_err(&function->dev, "%s", order);
  }
  return 0;
}
module_param_call(order, obey, NULL, NULL, 0200);

static const struct devlink_ops no_operations = {};
static const struct devlink_health_reporter_ops fatal_operations = {.name = "fw_fatal"};

// Its name starts each line that it logs.
static int take(struct pci_dev* any, const struct pci_device_id* id) { return 0; }
static const struct pci_device_id models[] = {{PCI_DEVICE(PCI_VENDOR_ID_INTEL, PCI_DEVICE_ID_INTEL_82371AB_3)}, {}};
static struct pci_driver driver = {.name = "mlx5_core", .id_table = models, .probe = take};

static int __init add_reporter(void) {
  if (pci_register_driver(&driver) != 0) return -EBUSY;
  function = pci_get_device(PCI_VENDOR_ID_INTEL, PCI_DEVICE_ID_INTEL_82371AB_3, NULL);
  devlink = function ? devlink_alloc(&no_operations, 0, &function->dev) : NULL;
  if (!devlink) return -ENODEV;
  fatal = devlink_health_reporter_create(devlink, &fatal_operations, 0, NULL);
  devlink_register(devlink);
  return PTR_ERR_OR_ZERO(fatal);
}

module_init(add_reporter);
MODULE_DESCRIPTION("A devlink health reporter that fails on demand");
MODULE_LICENSE("GPL");
