// Every collector, in the order of --help. Each line names the function, in a file of this folder, that returns its Spec.
COLLECTOR(switch_collector)
COLLECTOR(hca_collector)
COLLECTOR(host_collector)
COLLECTOR(roce_collector)
COLLECTOR(ibswinfo_collector)
COLLECTOR(sm_collector)
COLLECTOR(findings_collector)
