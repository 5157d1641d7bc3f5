/* SPDX-License-Identifier: Apache-2.0 OR GPL-2.0 */
#pragma once

/* One read or write of /dev/sim_hca. */
struct sim_hca_frame {
  unsigned short lid; /* The far end's. */
  unsigned char mad[256];
};
